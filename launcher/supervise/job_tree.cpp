#include "launcher/supervise/job_tree.hpp"

#include <fmt/core.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>

#include "launcher/supervise/signals.hpp"
#include "runtime/base/files.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {
namespace {

// By the executable, since a script's process bears the script's name.
bool is_shell(pid_t pid) {
  static constexpr auto shells =
      std::to_array<std::string_view>({"sh", "bash", "dash", "zsh", "ksh", "tcsh", "busybox"});
  const std::string name = base_name(real_path(fmt::format("/proc/{}/exe", pid)).value_or(""));
  return std::count(shells.begin(), shells.end(), name) > 0;
}

// A program may take a signal by blocking it, for sigwait. A shell blocks them only in passing.
bool takes(const ProcessInfo& process, int signal) {
  const uint64_t bit = uint64_t{1} << (signal - 1);
  return (process.caught & bit) != 0 || ((process.blocked & bit) != 0 && !is_shell(process.pid));
}

std::vector<pid_t> topmost(const ProcessInfo& root,
                           const std::function<bool(const ProcessInfo&)>& matches) {
  if (matches(root)) return {root.pid};
  std::vector<pid_t> found;
  walk_descendants(root.pid, [&](const ProcessInfo& process) {
    if (!matches(process)) return true;
    found.push_back(process.pid);
    return false;
  });
  return found;
}

std::optional<int> rank_in_environment(pid_t pid) {
  constexpr std::string_view prefix = "GPULAUNCH_RANK=";
  const std::string variables = read_file(fmt::format("/proc/{}/environ", pid)).value_or("");
  for (const std::string_view variable : split(variables, '\0')) {
    if (variable.starts_with(prefix)) return parse_integer<int>(variable.substr(prefix.size()));
  }
  return std::nullopt;
}

}  // namespace

JobTree::JobTree() {
  reap();
  walk([&](const ProcessInfo& process) {
    helpers_.insert(process.pid);
    return false;
  });
}

JobTree::~JobTree() {
  signal_all(SIGKILL);
  kill_helpers();
}

void JobTree::add_rank(pid_t pid, int rank, bool profiled) {
  if (profiled) profilers_.insert(pid);
  running_[pid] = groups_[pid] = rank;
  childless_ = false;
}

void JobTree::kill_helpers() const {
  for (const pid_t pid : helpers_) ::kill(pid, SIGKILL);
}

std::vector<JobTree::Reaped> JobTree::reap() {
  // Several exits can share one SIGCHLD, so drain rather than reap once.
  std::vector<Reaped> ranks;
  int status = 0;
  pid_t pid = 0;
  while ((pid = ::waitpid(-1, &status, WNOHANG)) > 0) {
    helpers_.erase(pid);
    if (const auto rank = running_.extract(pid)) ranks.push_back({rank.mapped(), pid, status});
  }
  childless_ = pid < 0;
  return ranks;
}

void JobTree::walk(const std::function<bool(const ProcessInfo&)>& visit) const {
  if (childless_) return;
  walk_descendants(::getpid(), [&](const ProcessInfo& process) {
    return !helpers_.contains(process.pid) && visit(process);
  });
}

void JobTree::signal_groups(int signal, const std::function<bool(std::optional<int>)>& chosen) {
  std::map<pid_t, std::optional<int>> groups(running_.begin(), running_.end());
  std::set<pid_t> spared = profilers_;
  for (const auto& [pid, rank] : running_) {
    if (profilers_.contains(pid) && chosen(rank)) late_[rank] = signal;
  }
  walk([&](const ProcessInfo& process) {
    // A gpulaunch inside a rank passes the signal on by itself.
    if (process.name == agent_process_name) return false;
    if (is_profiler(process)) spared.insert(process.group);
    if (!groups.contains(process.group)) groups[process.group] = rank_of(process.pid);
    return true;
  });
  for (const auto& [group, rank] : groups) {
    if (group <= 1 || group == ::getpgrp() || spared.contains(group) || !chosen(rank)) continue;
    if (rank) late_.erase(*rank);
    ::kill(-group, signal);
    ::kill(-group, SIGCONT);  // A stopped process would never see it.
  }
}

void JobTree::signal_late_programs() {
  for (const auto& [late_rank, signal] : std::exchange(late_, {})) {
    signal_groups(signal, [wanted = late_rank](std::optional<int> rank) { return rank == wanted; });
  }
}

void JobTree::end_profilers() {
  if (profilers_.empty()) return;
  for (const ProcessInfo& process : processes()) {
    if (is_profiler(process)) ::kill(process.pid, SIGTERM);
  }
  profilers_.clear();
}

bool JobTree::is_profiler(const ProcessInfo& process) const {
  return !profilers_.empty() &&
         (profilers_.contains(process.group) || process.name.starts_with("nsys"));
}

void JobTree::signal_all(int signal) const {
  // The groups go first, so that nothing in them can fork past the walk.
  for (const auto& [pid, rank] : running_) ::kill(-pid, signal);
  for (const ProcessInfo& process : processes()) ::kill(process.pid, signal);
}

void JobTree::signal_programs(int signal) const {
  for (const auto& [pid, rank] : running_) {
    const auto root = read_process(pid);
    if (!root) continue;
    // Forked data loaders inherit the handler, so the search ends at the first that has one.
    auto programs = topmost(
        *root, [&](const ProcessInfo& each) { return takes(each, signal) && !is_profiler(each); });
    if (programs.empty()) {
      programs = topmost(*root, [&](const ProcessInfo& each) {
        return !is_shell(each.pid) && !is_profiler(each);
      });
    }
    for (const pid_t program : programs) ::kill(program, signal);
  }
}

std::vector<ProcessInfo> JobTree::processes() const {
  std::vector<ProcessInfo> all;
  walk([&](const ProcessInfo& process) {
    all.push_back(process);
    return true;
  });
  return all;
}

std::optional<int> JobTree::rank_of(pid_t pid) const {
  for (auto process = read_process(pid); process; process = read_process(process->parent)) {
    if (process->parent != ::getpid()) continue;
    if (helpers_.contains(process->pid)) break;
    if (const auto rank = running_.find(process->pid); rank != running_.end()) return rank->second;
    if (const auto rank = groups_.find(process->group); rank != groups_.end()) return rank->second;
    return rank_in_environment(process->pid);
  }
  return std::nullopt;
}

std::optional<pid_t> JobTree::pid_of(int rank) const {
  const auto found = std::find_if(running_.begin(), running_.end(),
                                  [&](const auto& each) { return each.second == rank; });
  return found == running_.end() ? std::nullopt : std::optional(found->first);
}

}  // namespace gpulaunch
