#include "launcher/record/recorder.hpp"

#include <sys/stat.h>

#include <array>
#include <ctime>

#include "launcher/record/page.hpp"
#include "launcher/record/record_json.hpp"
#include "launcher/report/finding_text.hpp"
#include "runtime/base/descriptor.hpp"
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

std::string utc_now() {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), "%FT%TZ", ::gmtime_r(&now, &parts));
  return text.data();
}

}  // namespace

void check_report_name(const std::string& path) {
  if (!is_html(path) && !to_lower(path).ends_with(".json"))
    throw Failure("a file name that ends in .json or .html");
}

Recorder::Recorder(std::optional<std::string> path, JobRecord start,
                   std::string_view cpu_job_option)
    : record(std::move(start)), path_(std::move(path)), cpu_job_option_(cpu_job_option) {
  if (!path_) return;
  record.started = utc_now();
  try {
    const std::string folder = folder_of(real_path(*path_).value_or(*path_));
    make_folders(folder);
    if (is_folder(*path_)) throw_errno("write " + *path_, EISDIR);
    if (::access(folder.c_str(), W_OK | X_OK) != 0) throw_errno("write in " + folder);
  } catch (const Failure& failure) {
    throw Refusal(unwritable(failure, Severity::error));
  }
}

int Recorder::around(const std::function<int()>& command) {
  const auto finish = [&](int status, const Findings& findings) {
    record.status = status;
    add_findings(record, findings);
    reword_cpu_job_advice(record.findings, cpu_job_option_);
    write();
    return status;
  };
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

void Recorder::checkpoint() {
  // A pipe takes one document.
  struct stat file {};
  if (path_ && (::stat(path_->c_str(), &file) != 0 || S_ISREG(file.st_mode))) write();
}

void Recorder::write() {
  if (!path_) return;
  record.elapsed = Clock::now() - start_;
  try {
    write_file(*path_, is_html(*path_) ? record_page(record) : record_document(record).pretty());
  } catch (const Failure& failure) {
    write_all(STDERR_FILENO,
              format_finding(unwritable(failure, Severity::warning), wants_colour(STDERR_FILENO)));
  }
}

}  // namespace gpulaunch
