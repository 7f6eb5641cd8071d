#include "launcher/system/history/recording.hpp"

#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <ctime>
#include <memory>
#include <tuple>
#include <utility>

#include "launcher/system/history/detach.hpp"
#include "launcher/system/history/git_commit.hpp"
#include "launcher/system/history/secrets.hpp"
#include "launcher/system/process/installation.hpp"
#include "launcher/system/supervisor/guard.hpp"
#include "launcher/system/supervisor/io_thread.hpp"
#include "runtime/base/excerpt.hpp"
#include "runtime/base/files.hpp"
#include "runtime/json/codec.hpp"

namespace gpulaunch {
namespace {

using namespace std::chrono_literals;

constexpr size_t longest_line_bytes = 128 << 10;
constexpr size_t longest_command_bytes = 4096;

Descriptor to_guard;
bool has_started = false;

bool send_entry(const JobEntry& entry) {
  const std::string line = encode(entry).compact() + '\n';
  return line.size() <= longest_line_bytes &&
         ::send(to_guard.get(), line.data(), line.size(), MSG_DONTWAIT | MSG_NOSIGNAL) > 0;
}

int64_t output_bytes() {
  struct stat output {};
  return ::fstat(STDERR_FILENO, &output) == 0 ? output.st_size : 0;
}

Words kept_command(const Environment& env, const Words& command) {
  Words kept;
  size_t bytes = 0;
  for (const std::string& word : Secrets(env).hide_in_command(command)) {
    kept.push_back(bytes < longest_command_bytes ? shorten(word, longest_command_bytes) : "...");
    if (bytes >= longest_command_bytes) break;
    bytes += word.size() + 1;
  }
  return kept;
}

/// Appends what arrives to the job's file.
struct FileWriter {
  Environment env;
  JobEntry first;
  Descriptor channel;
  Detached detached;  // Its file is empty for a job in the foreground.
  std::atomic<bool> has_written = false;

  void write_until_closed() {
    const Descriptor file = detached.file ? std::move(detached.file) : JobFolder(env).create().file;
    first.command = kept_command(env, first.command.value_or(Words{}));
    first.process = identify_process(::getpid());
    first.folder = real_path(".");
    write_all(file.get(), encode(first).compact() + '\n');
    if (const auto commit = git_commit(first.folder.value_or("/")))
      write_all(file.get(), encode(JobEntry{.commit = commit}).compact() + '\n');
    has_written = true;
    // Not earlier: a short job's exit waits only briefly, and a slow disk would cost its record.
    JobFolder(env).limit_count();

    std::array<char, longest_line_bytes> buffer;
    for (ssize_t size = 0; (size = ::recv(channel.get(), buffer.data(), buffer.size(), 0)) > 0;) {
      const std::string_view line(buffer.data(), static_cast<size_t>(size));
      write_all(file.get(), line);
      if (line.find(R"("launch_bytes":)") == std::string_view::npos || !detached.accepted) continue;
      ::fdatasync(file.get());
      write_all(std::exchange(detached.accepted, {}).get(), "\n");
    }
  }
};

int run_noting_refusal(const std::function<int()>& agent) {
  try {
    return agent();
  } catch (const Refusal& refusal) {
    record_findings(refusal.findings());
    throw;
  } catch (const std::exception& failure) {
    record_findings({{.id = "launcher-failed", .summary = failure.what()}});
    throw;
  }
}

JobPhase phase_at_end(const AgentEnd& end) {
  if (end.was_told_to_end) return JobPhase::stopped;
  return end.status == 0 ? JobPhase::succeeded : JobPhase::failed;
}

}  // namespace

int run_with_record(const RecordingRequest& request, const Words& command,
                    const std::function<int()>& agent) {
  const auto writer = std::make_shared<FileWriter>();
  writer->env = current_environment();
  if (request.detach) {
    if (const auto status = detach(JobFolder(writer->env), writer->detached)) return *status;
  }
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0)
    return run_guarded(agent);
  to_guard = Descriptor(ends[0]);
  writer->channel = Descriptor(ends[1]);
  writer->first = {.format = job_file_format,
                   .name = request.name,
                   .command = command,
                   .pid = ::getpid(),
                   .detached = request.detach,
                   .submitted = std::time(nullptr),
                   .state = JobPhase::waiting};

  IoThread thread;
  const TimePoint began = Clock::now();
  const auto start_writing = [&] {
    try {
      thread.post([writer] {
        try {
          writer->write_until_closed();
        } catch (const std::exception&) {
          writer->channel.close();  // The job goes on without a record.
        }
      });
    } catch (const Failure&) {
      writer->channel.close();  // Likewise, where no thread can be started.
    }
  };
  const auto finish = [&](const AgentEnd& end) {
    if (!end.was_killed)
      send_entry({.ended = std::time(nullptr), .state = phase_at_end(end), .status = end.status});
    ::shutdown(to_guard.get(), SHUT_WR);
    // A home that has not answered by now gets no more time. Nobody waits for a detached job.
    const Duration patience = writer->has_written ? 500ms : began + 250ms - Clock::now();
    std::ignore = thread.wait_for(request.detach ? 10min : patience);
  };
  return run_guarded(
      [&] {
        writer->channel.close();
        writer->detached = {};
        return run_noting_refusal(agent);
      },
      {start_writing, finish});
}

bool is_job_recorded() { return static_cast<bool>(to_guard); }

void record_waiting(const std::string& what) {
  if (to_guard)
    send_entry({.state = JobPhase::waiting, .waits_for = what, .launch_bytes = output_bytes()});
}

void record_running(JobEntry entry) {
  if (!to_guard) return;
  entry.state = JobPhase::running;
  if (!std::exchange(has_started, true)) {
    entry.started = std::time(nullptr);
    entry.launch_bytes = output_bytes();
  }
  send_entry(entry);
}

void record_findings(const Findings& findings, std::vector<GpuUse> gpu_use) {
  constexpr size_t most_findings = 20;
  constexpr size_t most_gpus = 64;
  if (!to_guard || (findings.empty() && gpu_use.empty())) return;
  Secrets secrets(current_environment());
  std::ignore = secrets.hide_in_command(own_arguments());
  Findings kept;
  for (size_t index = findings.size() - std::min(findings.size(), most_findings);
       index < findings.size(); ++index)
    kept.push_back(secrets.hide_in(findings[index]));
  gpu_use.resize(std::min(gpu_use.size(), most_gpus));
  for (GpuUse& use : gpu_use) use.samples.clear();
  // The last says most of how the job ended.
  while (!send_entry({.findings = kept, .gpu_use = gpu_use}) && !kept.empty())
    kept.erase(kept.begin());
}

}  // namespace gpulaunch
