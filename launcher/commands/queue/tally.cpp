#include "launcher/commands/queue/tally.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "launcher/system/notices.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {

FailureCause Tally::cause_of(int job, const JobEnd& end) const {
  if (end.failure) return {.key = "not run", .text = *end.failure};
  if (end.time_limit) {
    return {
        .key = "timed out",
        .text = fmt::format("timed out after {} [job-timeout]", format_duration(*end.time_limit)),
        .fix = "raise --timeout, unless the log shows that it hung"};
  }
  return find_failure_cause(end.status, end.last_output, request_.sweep.values_of(job));
}

void Tally::record(int job, const JobEnd& end) {
  ++ended_;
  if (end.status == 0 && !end.failure) {
    if (end.retries > 0) recovered_.push_back(job);
    return;
  }
  ++failed_;
  FailureCause cause = cause_of(job, end);
  Group& group = groups_[cause.key];
  if (group.jobs.empty() || job < group.first_job) {
    group.first_job = job;
    group.cause = std::move(cause);
  }
  group.jobs.push_back(job);
  if (!end.failure) group.statuses.insert(end.status);
}

std::vector<std::string> Tally::describe_group(const Group& group) const {
  const Sweep& sweep = request_.sweep;
  const FailureCause& cause = group.cause;
  std::vector<std::string> parts;
  if (!sweep.variables.empty()) parts.push_back(sweep.name_jobs(group.jobs));
  if (!group.statuses.empty()) {
    parts.push_back("status " + format_ranges({group.statuses.begin(), group.statuses.end()}));
  }
  if (!cause.text.empty()) parts.push_back(cause.text);

  std::vector<std::string> lines{join(parts, ": ")};
  const bool says_more = !cause.text.empty() || !cause.last_line.empty();
  if (sweep.count() > 1 && !group.statuses.empty() &&
      (says_more || sweep.form != Sweep::Form::run_pl)) {
    lines.push_back(fmt::format("  {}, {} {}", count_of(group.jobs.size(), "job"),
                                group.jobs.size() > 1 ? "the first in" : "in",
                                sweep.log_of(group.first_job)));
  }
  if (!cause.last_line.empty()) lines.push_back("  " + cause.last_line);
  if (!cause.fix.empty()) lines.push_back("  try: " + cause.fix);
  return lines;
}

Finding Tally::failure() const {
  const Sweep& sweep = request_.sweep;
  std::vector<const Group*> groups;
  groups.reserve(groups_.size());
  for (const auto& [key, group] : groups_) groups.push_back(&group);
  std::ranges::sort(groups, {}, [](const Group* group) {
    return std::pair(-std::ssize(group->jobs), group->first_job);
  });
  const std::string first_log = sweep.log_of(groups.front()->first_job);

  // The wording is run.pl's, which people search their output for.
  Finding finding{.id = "queue-jobs-failed",
                  .summary = "job failed, log is in " + first_log,
                  .fix = "tail " + shell_quote(first_log)};
  if (sweep.count() > 1) {
    finding.summary =
        fmt::format("{} / {} failed, log is in {}", failed_, sweep.count(), sweep.log_pattern());
  }
  constexpr size_t most_groups = 10;
  std::vector<int> others;
  for (size_t index = 0; index < groups.size(); ++index) {
    const Group& group = *groups[index];
    if (group.statuses.empty()) finding.fix = "put that right";
    if (index < most_groups || group.statuses.empty()) {
      for (std::string& line : describe_group(group)) finding.evidence.push_back(std::move(line));
    } else {
      others.insert(others.end(), group.jobs.begin(), group.jobs.end());
    }
  }
  if (!others.empty()) finding.evidence.push_back(sweep.name_jobs(others) + ": other causes");
  if (request_.retries > 0) {
    finding.evidence.emplace_back("the logs of earlier tries end in .try1, .try2 and so on");
  }
  if (sweep.count() > 1)
    finding.fix += ", then run only these again: " + Fix::this_command({"--pick", "failed"});
  if (sweep.variables.empty() && contains(sweep.log_path, "JOB")) {
    finding.fix = "put JOB=1:N before the log's name, if JOB was to be numbered";
  }
  return finding;
}

void Tally::tell_summary() const {
  const Sweep& sweep = request_.sweep;
  if (!recovered_.empty()) {
    const std::string names = printable(sweep.name_jobs(recovered_));
    tell(fmt::format("gpulaunch: {} succeeded only on a retry{}{}\n",
                     count_of(recovered_.size(), "job"), names.empty() ? "" : ": ", names));
  }
  if (failed_ > 0) return tell({failure()});
  if (sweep.form == Sweep::Form::run_pl || ended_ < sweep.count()) return;
  tell(fmt::format("gpulaunch: {} succeeded, log is in {}\n",
                   count_of(static_cast<size_t>(ended_), "job"), printable(sweep.log_pattern())));
}

}  // namespace gpulaunch
