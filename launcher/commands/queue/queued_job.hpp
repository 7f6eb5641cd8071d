#pragma once

#include <sys/types.h>

#include <ctime>
#include <optional>
#include <string>

#include "launcher/system/supervisor/io_thread.hpp"
#include "runtime/base/environment.hpp"

namespace gpulaunch {

/// Whether writing a log there would destroy something else: a file with content, that is not
/// named *.log and has no log's header. It can block.
bool holds_other_content(const std::string& path);
/// Whether the file is a log whose header names this line. It can block.
bool is_log_of(const std::string& path, const std::string& line);

/// How a job's last try ended.
struct JobEnd {
  int status = 0;
  std::optional<std::string> failure;  // Why it could not be started, or its log not be written.
  std::optional<Duration> time_limit;  // If that ended it.
  std::string last_output;             // If its status is not 0.
  int retries = 0;
};

/// One line for bash, and its log, in the form of Kaldi's run.pl, which recipes' parsers rely on.
/// No call waits for the log: those that use it make the job busy, and `wakeup` is notified when
/// that is over. While it is busy, it may only be asked so.
class QueuedJob {
 public:
  QueuedJob(const Wakeup& wakeup, std::string line, std::string log_path)
      : line_(std::move(line)), log_path_(std::move(log_path)), thread_(wakeup) {}

  /// With `must_match`, the log of another command does not count.
  void read_earlier_log(bool must_match);
  /// Starts the log afresh. That of an earlier try is kept, as LOG.try1 and so on.
  void open_log();
  /// Starts the shell, which leads a process group. Nothing if that or the log has failed.
  std::optional<pid_t> start(const std::string& bash, Environment env, bool adopts_orphans);
  /// With a status, it first marks the log as that of a job that has ended.
  void close_log(std::optional<int> status, std::optional<Duration> time_limit = std::nullopt);

  [[nodiscard]] const IoThread& io() const { return thread_; }
  [[nodiscard]] const std::string& log_path() const { return log_path_; }
  /// From close_log() or read_earlier_log(). Nothing if the job never ended.
  [[nodiscard]] const std::optional<JobEnd>& end() const { return log_->end; }

 private:
  struct Log {
    Descriptor file;
    std::optional<JobEnd> end;
  };
  void on_thread(std::function<void(Log&)> work);

  std::string line_;
  std::string log_path_;
  std::shared_ptr<Log> log_ = std::make_shared<Log>();
  std::time_t started_ = 0;
  int tries_ = 0;
  IoThread thread_;
};

}  // namespace gpulaunch
