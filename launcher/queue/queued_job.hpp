#pragma once

#include <sys/types.h>

#include <ctime>
#include <string>

#include "runtime/base/descriptor.hpp"
#include "runtime/base/environment.hpp"

namespace gpulaunch {

/// One line for bash, and its log.
class QueuedJob {
 public:
  /// Starts the log afresh, then the shell, which leads a process group. Throws Failure.
  QueuedJob(const std::string& bash, const std::string& line, std::string log_path,
            Environment env);

  [[nodiscard]] pid_t pid() const { return pid_; }
  /// Marks the log as that of a job that has ended. Throws Failure.
  void finish_log(int status) const;

 private:
  void write_log(const std::string& text) const;

  std::string log_path_;
  Descriptor log_;
  std::time_t started_ = std::time(nullptr);
  pid_t pid_ = 0;
};

}  // namespace gpulaunch
