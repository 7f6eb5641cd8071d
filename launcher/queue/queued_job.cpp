#include "launcher/queue/queued_job.hpp"

#include <fcntl.h>

#include "launcher/process/spawn.hpp"
#include "launcher/queue/run_pl.hpp"
#include "runtime/base/files.hpp"

namespace gpulaunch {
namespace {

Descriptor open_log(const std::string& path) {
  constexpr int flags = O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC | O_NOCTTY;
  int fd = ::open(path.c_str(), flags, 0666);
  if (fd < 0 && errno == ENOENT) {
    make_folders(folder_of(path));
    fd = ::open(path.c_str(), flags, 0666);
  }
  if (fd < 0) throw_errno("open the log " + path);
  return Descriptor(fd);
}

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

}  // namespace

QueuedJob::QueuedJob(const std::string& bash, const std::string& line, std::string log_path,
                     Environment env)
    : log_path_(std::move(log_path)), log_(open_log(log_path_)) {
  write_log(log_header(line, started_));
  pid_ = spawn({.argv = bash_arguments(line),
                .path = bash,
                .env = std::move(env),
                .stdio = {null_device, log_.get(), log_.get()}});
}

void QueuedJob::finish_log(int status) const {
  write_log(log_footer(status, started_, std::time(nullptr)));
}

void QueuedJob::write_log(const std::string& text) const {
  if (!write_all(log_.get(), text)) throw_errno("write the log " + log_path_);
}

}  // namespace gpulaunch
