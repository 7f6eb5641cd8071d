// Finding jobs, and saying what is recorded of them.

#include <fmt/core.h>

#include <algorithm>
#include <ctime>

#include "launcher/commands/jobs/jobs.hpp"
#include "launcher/report/json_document.hpp"
#include "launcher/run/watch/timeline.hpp"
#include "launcher/system/finding_text.hpp"
#include "launcher/system/local_time.hpp"
#include "launcher/system/print.hpp"
#include "launcher/system/process/accounts.hpp"
#include "launcher/system/table.hpp"
#include "runtime/base/excerpt.hpp"
#include "runtime/base/text.hpp"
#include "runtime/json/codec.hpp"

namespace gpulaunch {
namespace {

constexpr int ended_jobs_listed = 20;

std::string state_name(const JobEntry& job) {
  return std::string(
      enum_names(JobPhase{})[static_cast<size_t>(job.state.value_or(JobPhase::lost))]);
}

std::optional<std::string> awaited(const JobEntry& job) {
  return job.state == JobPhase::waiting ? job.waits_for : std::nullopt;
}

std::string local_time(std::optional<int64_t> seconds, const char* form = "%F %T") {
  return seconds ? format_local_time(*seconds, form) : "";
}

/// How long it has run, or while it waits, how long that is.
std::string time_taken(const JobEntry& job) {
  constexpr int64_t longest_s = int64_t{1} << 31;
  const auto from = job.state == JobPhase::waiting ? job.submitted : job.started;
  const auto until = job.is_active() ? std::optional<int64_t>(std::time(nullptr)) : job.ended;
  if (!from || !until || *from < 0 || *until < *from || *until - *from > longest_s) return "";
  return *until == *from ? "0 s" : format_duration(std::chrono::seconds(*until - *from));
}

std::string gpu_numbers(const JobEntry& job) {
  std::vector<int> numbers;
  for (const Device& gpu : job.gpus.value_or(std::vector<Device>{}))
    numbers.push_back(static_cast<int>(gpu.index));
  return format_ranges(numbers) + (job.simulated == true ? " SIMULATED" : "");
}

Json job_json(Json json, const FoundJob& job) {
  const JobEntry& entry = job.entry;
  json.set("id", encode(job.id))
      .set("name", encode(entry.name))
      .set("state", encode(entry.state))
      .set("waits_for", encode(awaited(entry)))
      .set("status", encode(entry.status))
      .set("command", encode(entry.command))
      .set("folder", encode(entry.folder))
      .set("commit", encode(entry.commit))
      .set("pid", encode(entry.pid))
      .set("detached", encode(entry.detached))
      .set("simulated", encode(entry.simulated == true))
      .set("submitted", encode(entry.submitted))
      .set("started", encode(entry.started))
      .set("ended", encode(entry.ended))
      .set("gpus", encode(entry.gpus.value_or(std::vector<Device>{})));
  return json;
}

std::vector<TableRow> facts_of(const JobFolder& folder, const FoundJob& job) {
  const JobEntry& entry = job.entry;
  std::vector<TableRow> rows{
      {"command", shell_command(entry.command.value_or(Words{}))},
      {"folder", entry.folder.value_or("")},
      {"commit", entry.commit.value_or("")},
      {"submitted", local_time(entry.submitted)},
      {"started", local_time(entry.started)},
      {"ended", local_time(entry.ended)},
      {"time", time_taken(entry)},
      {"pid", entry.is_active() ? std::to_string(entry.pid.value_or(0)) : ""},
      {"output", entry.detached == true ? folder.output_path(job.id) : ""}};
  for (const Device& gpu : entry.gpus.value_or(std::vector<Device>{})) {
    rows.push_back({name_device(gpu), fmt::format("{}  {}{}", gpu.name, short_uuid(gpu.uuid),
                                                  entry.simulated == true ? "  SIMULATED" : "")});
  }
  std::erase_if(rows, [](const TableRow& row) { return row[1].empty(); });
  return rows;
}

}  // namespace

std::string FoundJob::title() const {
  return fmt::format("job {}{}", id, entry.name ? " (" + printable(*entry.name) + ")" : "");
}

std::string describe_state(const JobEntry& job) {
  if (const auto what = awaited(job)) return "waiting for " + printable(*what);
  return state_name(job) +
         (job.status.value_or(0) != 0 ? fmt::format(" with status {}", *job.status) : "");
}

Finding lost_job(const FoundJob& job) {
  return {
      .id = "job-lost",
      .summary =
          job.title() + " has no recorded end: its gpulaunch was killed, or the machine restarted",
      .fix =
          "start it again; `last -x reboot` shows restarts, and `dmesg` kills for want of memory"};
}

FoundJob find_job(const JobFolder& folder, const std::string& typed) {
  const auto number = parse_integer<int>(typed);
  if (const auto entry = number ? folder.read(*number) : std::nullopt) return {*number, *entry};
  std::optional<FoundJob> newest;
  std::vector<FoundJob> active;
  Words names;
  for (const int id : folder.ids()) {
    const auto entry = folder.read(id);
    if (!entry) continue;
    FoundJob job{id, *entry};
    if (typed == "last") return job;
    if (job.entry.name) names.push_back(*job.entry.name);
    if (job.entry.name != typed) continue;
    if (!newest) newest = job;
    if (job.entry.is_active()) active.push_back(job);
  }
  if (active.size() > 1) {
    std::vector<int> ids(active.size());
    std::ranges::transform(active, ids.begin(), &FoundJob::id);
    reject_usage(fmt::format("{} active jobs are named {}", ids.size(), shell_quote(typed)),
                 "give the number of one: " + format_ranges(ids));
  }
  if (newest) return active.empty() ? *newest : active.front();
  const auto meant = closest_word(typed, names);
  reject_usage(fmt::format("there is no job {} on {}", shell_quote(typed), own_host_name()),
               meant ? "did you mean " + shell_quote(*meant) + "?"
                     : "gpulaunch jobs --all lists those that are kept");
}

int list_jobs(const JobFolder& folder, bool all, bool json) {
  std::vector<FoundJob> jobs;
  for (const int id : folder.ids()) {
    if (auto entry = folder.read(id)) jobs.push_back({id, std::move(*entry)});
  }
  int ended = 0;
  const size_t left_out = std::erase_if(jobs, [&](const FoundJob& job) {
    return !all && !job.entry.is_active() && ++ended > ended_jobs_listed;
  });
  if (json) {
    Json::Array list;
    for (const FoundJob& job : jobs) list.push_back(job_json({}, job));
    return print(json_document(false, {}).set("jobs", Json(std::move(list))).pretty());
  }
  if (jobs.empty()) return print(fmt::format("no jobs are recorded on {}\n", own_host_name()));
  std::vector<TableRow> rows{
      {"JOB", "NAME", "STATE", "STATUS", "SUBMITTED", "TIME", "GPUS", "COMMAND"}};
  for (const auto& [id, job] : jobs) {
    rows.push_back({std::to_string(id), job.name.value_or(""),
                    state_name(job) + (awaited(job) ? " for " + *awaited(job) : ""),
                    job.status ? std::to_string(*job.status) : "",
                    local_time(job.submitted, "%b %e %H:%M"), time_taken(job), gpu_numbers(job),
                    shorten(shell_command(job.command.value_or(Words{})), 60)});
  }
  return print(format_table(rows) +
               (left_out > 0 ? fmt::format("--all lists {} more\n", left_out) : ""));
}

int show_job(const JobFolder& folder, const FoundJob& job, bool json) {
  const FoundJob whole{job.id, folder.read(job.id, true).value_or(job.entry)};
  const JobEntry& entry = whole.entry;
  Findings findings = entry.findings.value_or(Findings{});
  if (entry.state == JobPhase::lost) findings.push_back(lost_job(whole));
  const std::vector<GpuUse> use = entry.gpu_use.value_or(std::vector<GpuUse>{});
  if (json) {
    return print(job_json(json_document(entry.simulated == true, findings), whole)
                     .set("gpu_use", encode(use))
                     .pretty());
  }
  return print(fmt::format("{}: {}\n", whole.title(), describe_state(entry)) +
               format_table(facts_of(folder, whole), "  ") +
               (use.empty() ? "" : format_gpu_use(use, entry.simulated == true)) +
               format_findings(findings, wants_colour(STDOUT_FILENO)));
}

}  // namespace gpulaunch
