#include "launcher/system/history/job_file.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <functional>
#include <memory>

#include "launcher/system/process/accounts.hpp"
#include "launcher/system/process/process_tree.hpp"
#include "runtime/base/error.hpp"
#include "runtime/base/files.hpp"
#include "runtime/base/text.hpp"
#include "runtime/json/codec.hpp"

namespace gpulaunch {
namespace {

// Counted apart, so that many short jobs do not push out last night's output.
constexpr size_t most_jobs_without_output = 400;
constexpr size_t most_jobs_with_output = 100;
constexpr int most_active_passed = 8;
constexpr int64_t most_output_bytes = int64_t{10} << 30;
constexpr std::string_view record_ending = ".jsonl";

JobEntry read_entry(const std::string& path, bool with_findings) {
  JobEntry entry;
  const std::string text = read_file(path).value_or("");
  for (const std::string_view line : split(text, '\n')) {
    if (line.empty() || (!with_findings && line.starts_with(R"({"findings")"))) continue;
    try {
      decode(Json::parse(line), entry);
    } catch (const Failure&) {
      continue;  // It is being written, or the disk was full.
    }
  }
  return entry;
}

}  // namespace

std::span<const std::string_view> enum_names(JobPhase /*phase*/) {
  static constexpr std::array<std::string_view, 6> names{"waiting", "running", "succeeded",
                                                         "failed",  "stopped", "lost"};
  return names;
}

void describe(Fields& field, JobEntry& entry) {
  field("format", entry.format);
  field("name", entry.name);
  field("command", entry.command);
  field("folder", entry.folder);
  field("commit", entry.commit);
  field("pid", entry.pid);
  field("process", entry.process);
  field("detached", entry.detached);
  field("simulated", entry.simulated);
  field("submitted", entry.submitted);
  field("started", entry.started);
  field("ended", entry.ended);
  field("state", entry.state);
  field("waits_for", entry.waits_for);
  field("status", entry.status);
  field("gpus", entry.gpus);
  field("ranks", entry.ranks);
  field("tagged", entry.tagged);
  field("stacks_address", entry.stacks_address);
  field("launch_bytes", entry.launch_bytes);
  field("findings", entry.findings);
  field("gpu_use", entry.gpu_use);
}

std::string identify_process(int pid) {
  const auto process = read_process(pid);
  if (!process || process->state == 'Z') return "";
  struct stat space {};
  ::stat("/proc/self/ns/pid", &space);
  return fmt::format("{} {} {}", trim(read_file("/proc/sys/kernel/random/boot_id").value_or("")),
                     space.st_ino, process->started_ticks);
}

JobFolder::JobFolder(const Environment& env) {
  const auto value = [&](std::string_view name) { return lookup(env, name).value_or(""); };
  path_ = value("GPULAUNCH_STATE_DIR");
  if (path_.empty() && value("XDG_STATE_HOME").starts_with('/'))
    path_ = value("XDG_STATE_HOME") + "/gpulaunch";
  if (path_.empty() && value("HOME").starts_with('/')) {
    home_ = value("HOME");
    path_ = home_ + "/.local/state/gpulaunch";
  }
  if (!path_.empty()) path_ += "/jobs/" + own_host_name();
}

std::string JobFolder::record_path(int id) const {
  return fmt::format("{}/{}{}", path_, id, record_ending);
}

std::string JobFolder::output_path(int id) const { return fmt::format("{}/{}.log", path_, id); }

void JobFolder::make_folder() const {
  if (path_.empty()) throw Failure("cannot record the job: HOME is not set");
  if (is_folder(path_)) return;
  // Under sudo, root's folders in the user's home would shut the user out.
  struct stat home {};
  if (!home_.empty() && (::stat(home_.c_str(), &home) != 0 || home.st_uid != ::geteuid()))
    throw Failure("cannot record the job: " + home_ + " is not a home of this user's");
  make_folders(folder_of(path_));
  if (::mkdir(path_.c_str(), 0700) != 0 && errno != EEXIST) throw_errno("make " + path_);
}

JobFolder::Listing JobFolder::list() const {
  Listing found;
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(::opendir(path_.c_str()), ::closedir);
  if (!folder && errno != ENOENT) throw_errno("read " + path_);
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread has this stream.
  while (const dirent* entry = folder ? ::readdir(folder.get()) : nullptr) {
    const std::string_view name = entry->d_name;
    const int id = parse_integer<int>(name.substr(0, name.find('.'))).value_or(0);
    if (id > 0 && name.ends_with(record_ending)) found.ids.push_back(id);
    if (id > 0 && name.ends_with(".log")) found.with_output.push_back(id);
  }
  std::ranges::sort(found.ids, std::greater{});
  std::ranges::sort(found.with_output, std::greater{});
  return found;
}

std::vector<int> JobFolder::ids() const { return list().ids; }

JobFolder::Created JobFolder::create() const {
  make_folder();
  struct stat folder {};
  if (::stat(path_.c_str(), &folder) == 0 && folder.st_uid != ::geteuid() && ::geteuid() == 0)
    throw Failure("cannot record the job: " + path_ + " is another user's");
  const std::vector<int> old = ids();
  Created created{.id = old.empty() ? 0 : old.front()};
  // O_EXCL holds on NFS too, so jobs that start together each get a number of their own.
  while (!created.file) {
    if (created.id == INT32_MAX)
      throw Failure("cannot record the job: no number is left in " + path_);
    const std::string path = record_path(++created.id);
    created.file =
        Descriptor(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0600));
    if (!created.file && errno != EEXIST) throw_errno("write " + path);
  }
  return created;
}

void JobFolder::limit_count() const {
  const Listing old = list();
  std::array<size_t, 2> counts{};
  for (int active = 0; const int id : old.ids) {
    const bool has_output = std::ranges::binary_search(old.with_output, id, std::greater{});
    const size_t most = has_output ? most_jobs_with_output : most_jobs_without_output;
    if (++counts[has_output ? 1 : 0] <= most || remove_if_ended(id)) continue;
    // Or each of a thousand jobs in line would read all the others.
    if (++active == most_active_passed) break;
  }
}

void JobFolder::limit_output() const {
  int64_t bytes = 0;
  for (const int id : list().with_output) {
    if (bytes > most_output_bytes) remove_if_ended(id);
    struct stat file {};
    if (::stat(output_path(id).c_str(), &file) == 0) bytes += file.st_size;
  }
}

bool JobFolder::remove_if_ended(int id) const {
  if (read(id).value_or(JobEntry{}).is_active()) return false;
  ::unlink(output_path(id).c_str());
  ::unlink(record_path(id).c_str());
  return true;
}

std::optional<JobEntry> JobFolder::read(int id, bool with_findings) const {
  JobEntry entry = read_entry(record_path(id), with_findings);
  if (!entry.format || !entry.state) return std::nullopt;
  if (!entry.is_active() || identify_process(entry.pid.value_or(0)) == entry.process) return entry;
  entry = read_entry(record_path(id), with_findings);  // It may have ended just now.
  if (entry.is_active() || !entry.state) entry.state = JobPhase::lost;
  return entry;
}

}  // namespace gpulaunch
