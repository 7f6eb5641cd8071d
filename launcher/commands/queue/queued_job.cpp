#include "launcher/commands/queue/queued_job.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <fstream>

#include "launcher/report/overwrite.hpp"
#include "launcher/system/local_time.hpp"
#include "launcher/system/process/spawn.hpp"
#include "runtime/base/files.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {
namespace {

std::vector<std::string> bash_arguments(const std::string& line) {
  // Linux allows 128 KiB in one argument, and a job that sums many files can pass that.
  constexpr size_t piece_bytes = 100'000;
  const std::string script = "( " + line + ")";
  if (script.size() <= piece_bytes) return {"bash", "-c", script};
  std::vector<std::string> argv{"bash", "-c", R"sh(eval "set --; $(printf %s "$@")")sh", "bash"};
  for (size_t at = 0; at < script.size(); at += piece_bytes) {
    argv.push_back(script.substr(at, piece_bytes));
  }
  return argv;
}

/// As date(1) prints it.
std::string format_date(std::time_t time) {
  return format_local_time(time, "%a %b %e %H:%M:%S %Z %Y");
}

/// The status in a log's last footer. Nothing if the job never ended.
std::optional<int> logged_status(std::istream& log) {
  constexpr std::string_view opening = "# Ended (code ";
  std::optional<int> status;
  for (std::string line; std::getline(log, line);) {
    const size_t at = line.find(opening);
    if (at == std::string::npos) continue;
    const std::string_view rest = std::string_view(line).substr(at + opening.size());
    const size_t end = rest.find_first_of(");");
    status = end == std::string_view::npos ? std::nullopt : parse_integer<int>(rest.substr(0, end));
    // "(code 0; signal 9)" is how run.pl says that the shell itself was killed.
    if (status == 0 && rest[end] == ';') status = 1;
  }
  return status;
}

/// The end of what the job printed. The header is left out, since a command may quote any error.
std::string last_output_in(const std::string& path) {
  constexpr std::streamoff most_bytes = 256 << 10;
  if (!has_content(path)) return "";
  std::ifstream log(path, std::ios::ate);
  log.seekg(std::max<std::streamoff>(std::streamoff{log.tellg()} - most_bytes, 0));
  std::string text(most_bytes, '\0');
  text.resize(static_cast<size_t>(log.read(text.data(), most_bytes).gcount()));
  const size_t header_end = text.find("\n#\n", text.find("\n# Started at "));
  if (header_end != std::string::npos) text.erase(0, header_end + 3);
  return text.substr(0, text.rfind("# Accounting: "));
}

Descriptor begin_log(const std::string& path, const std::string& header) {
  if (holds_other_content(path)) throw Failure(path + " is not a log, so it was not overwritten");
  constexpr int flags = O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC | O_NOCTTY;
  Descriptor log(::open(path.c_str(), flags, 0666));
  if (!log && errno == ENOENT) {
    make_folders(folder_of(path));
    log = Descriptor(::open(path.c_str(), flags, 0666));
  }
  if (!log) throw_errno("open the log " + path);
  if (!write_all(log.get(), header)) throw_errno("write the log " + path);
  return log;
}

}  // namespace

bool holds_other_content(const std::string& path) {
  constexpr size_t longest_header_bytes = 4 << 20;  // It holds the command line.
  if (path.ends_with(".log") || !has_content(path)) return false;
  const std::string start = read_file(path, longest_header_bytes).value_or("");
  return !start.starts_with("# ") || !contains(start, "\n# Started at ");
}

bool is_log_of(const std::string& path, const std::string& line) {
  const std::string opening = "# " + line + '\n';
  return has_content(path) && read_file(path, opening.size()) == opening;
}

void QueuedJob::read_earlier_log(bool must_match) {
  on_thread([path = log_path_, line = line_, must_match](Log& log) {
    if (must_match ? !is_log_of(path, line) : !has_content(path)) return;
    std::ifstream text(path);
    if (const auto status = logged_status(text))
      log.end = {.status = *status, .last_output = *status == 0 ? "" : last_output_in(path)};
  });
}

void QueuedJob::open_log() {
  started_ = std::time(nullptr);
  const std::string header =
      fmt::format("# {}\n# Started at {}\n#\n", line_, format_date(started_));
  log_->end.reset();
  on_thread([path = log_path_, header, earlier_tries = tries_++](Log& log) {
    if (earlier_tries > 0 && has_content(path))
      ::rename(path.c_str(), fmt::format("{}.try{}", path, earlier_tries).c_str());
    log.file = begin_log(path, header);
  });
}

std::optional<pid_t> QueuedJob::start(const std::string& bash, Environment env,
                                      bool adopts_orphans) {
  if (log_->end) return std::nullopt;
  try {
    return spawn({.argv = bash_arguments(line_),
                  .path = bash,
                  .env = std::move(env),
                  .stdio = {null_device, log_->file.get(), log_->file.get()},
                  .subreaper = adopts_orphans});
  } catch (const Failure& failure) {
    log_->end = {.failure = failure.what()};
    return std::nullopt;
  }
}

void QueuedJob::close_log(std::optional<int> status, std::optional<Duration> time_limit) {
  if (!log_->file) return;
  const std::time_t ended = std::time(nullptr);
  constexpr std::string_view form =
      "# Accounting: time={0} threads=1\n# Ended (code {1}) at {2}, elapsed time {0} seconds\n";
  std::string footer =
      status ? fmt::format(form, ended - started_, *status, format_date(ended)) : "";
  if (time_limit)
    footer.insert(0,
                  fmt::format("# Stopped by --timeout after {}\n", format_duration(*time_limit)));
  if (status) log_->end = {.status = *status, .time_limit = time_limit, .retries = tries_ - 1};
  on_thread([path = log_path_, footer](Log& log) {
    Descriptor file = std::move(log.file);
    // A file server may report a full quota only on closing.
    if (!write_all(file.get(), footer) || ::close(file.release()) != 0) {
      throw_errno("write the log " + path);
    }
    if (log.end && log.end->status != 0) log.end->last_output = last_output_in(path);
  });
}

void QueuedJob::on_thread(std::function<void(Log&)> work) {
  try {
    thread_.post([log = log_, work = std::move(work)] {
      try {
        work(*log);
      } catch (const std::exception& failure) {
        log->end = {.failure = failure.what()};
      }
    });
  } catch (const Failure& failure) {
    log_->end = {.failure = failure.what()};  // There is no thread.
  }
}

}  // namespace gpulaunch
