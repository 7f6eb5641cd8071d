#include "launcher/report/record/recorder.hpp"

#include <sys/stat.h>

#include <array>
#include <ctime>

#include "launcher/report/json_document.hpp"
#include "launcher/report/overwrite.hpp"
#include "launcher/report/record/page.hpp"
#include "launcher/system/finding_text.hpp"
#include "launcher/system/supervisor/signals.hpp"
#include "launcher/system/supervisor/waits.hpp"
#include "runtime/base/error.hpp"
#include "runtime/base/files.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {
namespace {

bool is_html(const std::string& path) {
  return to_lower(path).ends_with(".html") || to_lower(path).ends_with(".htm");
}

Finding unwritable(const Failure& failure, Severity severity) {
  return {.id = "report-unwritable",
          .severity = severity,
          .summary = failure.what(),
          .fix = "give --report a file in a folder that you may write to"};
}

void prepare_file(const std::string& path) {
  const std::string folder = folder_of(real_path(path).value_or(path));
  make_folders(folder);
  if (is_folder(path)) throw_errno("write " + path, EISDIR);
  if (::access(folder.c_str(), W_OK | X_OK) != 0) throw_errno("write in " + folder);
  // It is replaced by renaming, which would pass over its protection.
  if (path_exists(path) && ::access(path.c_str(), W_OK) != 0) throw_errno("write " + path);
  if (may_write_report(path)) return;
  throw Refusal(Finding{.id = "report-unwritable",
                        .summary = path + " is not a gpulaunch report, so it was not overwritten",
                        .fix = "give --report another name, or remove that file"});
}

bool is_pipe_or_device(const std::string& path) {
  struct stat file {};
  return ::stat(path.c_str(), &file) == 0 && !S_ISREG(file.st_mode);
}

void keep_status_on_signals(int status) {
  static volatile std::sig_atomic_t recorded_status = 0;
  recorded_status = status;
  for (const int signal : ending_signals()) {
    std::signal(signal, [](int /*signal*/) { ::_exit(recorded_status); });
  }
}

}  // namespace

std::string utc_now() {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), "%FT%TZ", ::gmtime_r(&now, &parts));
  return text.data();
}

void check_report_name(const std::string& path) {
  if (!is_html(path) && !to_lower(path).ends_with(".json"))
    throw Failure("a file name that ends in .json or .html");
}

Recorder::Recorder(std::optional<std::string> path, JobRecord start)
    : record(std::move(start)), path_(std::move(path)) {
  if (!path_) return;
  if (record.started.empty()) record.started = utc_now();
  try {
    wait_for_file(*path_, [file = *path_] { prepare_file(file); });
  } catch (const Failure& failure) {
    throw Refusal(unwritable(failure, Severity::error));
  }
}

int Recorder::around(const std::function<int()>& command) {
  try {
    return finish(command(), {});
  } catch (const Refusal& refusal) {
    finish(refusal.status(), refusal.findings());
    throw;
  } catch (const std::exception& failure) {
    finish(exit_status::refused, {{.id = "launcher-failed", .summary = failure.what()}});
    throw;
  }
}

int Recorder::finish(int status, const Findings& findings) {
  if (!path_) return status;
  record.status = status;
  add_findings(record, findings);
  // No signal may come between the record's status and the process's.
  mask_signals(SIG_BLOCK, ending_signals());
  const bool answered = write(true);
  if (answered) keep_status_on_signals(status);
  mask_signals(SIG_UNBLOCK, ending_signals());
  return answered || status != 0 ? status : exit_status::timeout;
}

void Recorder::checkpoint() {
  if (path_) write(false);
}

bool Recorder::write(bool is_final) {
  record.elapsed = Clock::now() - start_;
  const std::string path = path_.value_or("");
  const std::string text = is_html(path) ? record_page(record) : record_document(record).pretty();
  const auto warn = [](const Failure& failure) {
    write_stderr(
        format_finding(unwritable(failure, Severity::warning), wants_colour(STDERR_FILENO)));
  };
  try {
    wait_for_file(path, [=] {
      if (is_final || !is_pipe_or_device(path))
        write_file(path, text);  // A pipe takes one document.
    });
  } catch (const NoAnswer& failure) {
    warn(failure);
    return false;
  } catch (const Failure& failure) {
    warn(failure);
  }
  return true;
}

}  // namespace gpulaunch
