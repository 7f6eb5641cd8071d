#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "launcher/model/job_record.hpp"

namespace gpulaunch {

/// As JobRecord::started has it.
std::string utc_now();

/// Throws Failure, with what a value of --report must be, unless it ends in .json or .html.
void check_report_name(const std::string& path);

/// Keeps a command's record, and writes it to the file of --report, if there is one.
class Recorder {
 public:
  /// Throws Refusal if the file cannot be written, so that no job runs for a week to learn that.
  Recorder(std::optional<std::string> path, JobRecord start);

  JobRecord record;

  /// Runs the command and writes the record, however the command ends. The status is the
  /// command's, or its exception goes on, even if the file could not be written by then. Once it
  /// is, a signal ends the agent with that status. If the time limit ends the wait for it, 0
  /// becomes 124.
  int around(const std::function<int()>& command);
  /// Writes what there is so far, in case gpulaunch is killed.
  void checkpoint();

 private:
  /// False if the wait for the file was given up.
  bool write(bool is_final);
  int finish(int status, const Findings& findings);

  std::optional<std::string> path_;
  TimePoint start_ = Clock::now() - record.elapsed;
};

}  // namespace gpulaunch
