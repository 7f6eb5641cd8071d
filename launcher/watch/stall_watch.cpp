#include "launcher/watch/stall_watch.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "runtime/base/text.hpp"

namespace gpulaunch {
namespace {

constexpr size_t most_listed = 4;

using ProcessId = std::pair<std::string, int>;

std::set<ProcessId> processes_ahead(const RasStatus& status) {
  std::set<ProcessId> ahead;
  for (const RasMismatch& mismatch : status.mismatches) {
    for (const RasMember& member : mismatch.ahead) ahead.emplace(member.host, member.pid);
  }
  return ahead;
}

std::string describe_counts(const RasMismatch& mismatch) {
  if (mismatch.operation.empty())
    return count_of(mismatch.behind.size(), "rank") + " gave NCCL no answer";
  return fmt::format("{} operations started: {} by those behind, {} by those ahead",
                     mismatch.operation, mismatch.least, mismatch.most);
}

}  // namespace

void StallWatch::observe(const RasStatus& status, TimePoint now) {
  if (status_ != status) since_ = now;
  status_ = status;
  answered_ = now;
}

std::optional<Duration> StallWatch::stalled_for() const {
  if (!status_ || status_->mismatches.empty() || answered_ == since_) return std::nullopt;
  return answered_ - since_;
}

std::vector<RasMember> awaited_members(const RasStatus& status) {
  const std::set<ProcessId> ahead = processes_ahead(status);
  std::set<ProcessId> seen;
  std::vector<RasMember> behind;
  std::vector<RasMember> waiting_for_none;
  for (const RasMismatch& mismatch : status.mismatches) {
    for (const RasMember& member : mismatch.behind) {
      if (!seen.emplace(member.host, member.pid).second) continue;
      behind.push_back(member);
      if (!ahead.contains({member.host, member.pid})) waiting_for_none.push_back(member);
    }
  }
  return waiting_for_none.empty() ? behind : waiting_for_none;
}

Finding stall_finding(const RasStatus& status, Duration stalled, const FindProcess& find_process) {
  Finding finding{.id = "stuck-rank", .severity = Severity::warning};
  const std::vector<RasMember> awaited = awaited_members(status);
  std::vector<int> ranks;
  for (const RasMember& member : awaited) {
    const auto process = member.local ? find_process(member.pid) : std::nullopt;
    ranks.push_back(process ? process->rank : member.rank);
    if (ranks.size() > most_listed) continue;
    finding.evidence.push_back(
        process
            ? fmt::format("rank {} is pid {}, and is {}", process->rank, member.pid, process->state)
            : fmt::format("rank {}, as its communicator counts, is pid {} on {}", member.rank,
                          member.pid, member.host));
  }
  for (size_t i = 0; i < std::min(status.mismatches.size(), most_listed); ++i) {
    finding.evidence.push_back(describe_counts(status.mismatches[i]));
  }

  const std::string time = format_duration(stalled);
  if (awaited.empty()) {
    finding.summary =
        fmt::format("some ranks have waited {} for the rest, which this NCCL does not name", time);
  } else if (processes_ahead(status).contains({awaited[0].host, awaited[0].pid})) {
    finding.summary = fmt::format("{} have waited {} for each other, in different collectives",
                                  name_ranks(ranks), time);
  } else {
    finding.summary = fmt::format("the other ranks have waited {} for {}", time, name_ranks(ranks));
  }
  finding.fix = fmt::format("py-spy dump --pid {0}   # or gdb -p {0}: shows where it is",
                            awaited.empty() ? "PID" : std::to_string(awaited[0].pid));
  return finding;
}

}  // namespace gpulaunch
