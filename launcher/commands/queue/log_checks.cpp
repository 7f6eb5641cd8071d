#include "launcher/commands/queue/log_checks.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <optional>
#include <set>
#include <unordered_map>
#include <utility>

#include "launcher/commands/queue/name_uses.hpp"
#include "launcher/commands/queue/queued_job.hpp"
#include "launcher/model/finding.hpp"
#include "launcher/model/words.hpp"
#include "launcher/system/supervisor/waits.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {
namespace {

/// Two jobs with one log.
std::optional<std::pair<int, int>> find_shared_log(const Sweep& sweep) {
  std::unordered_map<std::string, int> jobs_by_file;
  for (int job = 1; job <= sweep.count(); ++job) {
    std::error_code error;
    const auto path = std::filesystem::absolute(sweep.log_of(job), error);
    const auto file = std::filesystem::weakly_canonical(path, error);
    const auto [known, is_new] = jobs_by_file.try_emplace(error ? path : file, job);
    if (!is_new) return std::pair(known->second, job);
  }
  return std::nullopt;
}

void refuse_names_left_out(const Sweep& sweep) {
  std::set<size_t> used;
  for (const NameUse& use : uses_in_log(sweep)) used.insert(use.variable);
  int64_t sharing = 1;
  std::vector<std::string> left_out;
  std::vector<std::string> varying;
  for (size_t index = 0; index < sweep.variables.size(); ++index) {
    const SweepVariable& variable = sweep.variables[index];
    if (variable.count() == 1) continue;
    varying.push_back(variable.name);
    if (used.contains(index)) continue;
    left_out.push_back(variable.name);
    sharing *= variable.count();
  }
  if (left_out.empty()) return;
  if (used.empty() && !contains(to_lower(sweep.log_path), "log") &&
      !sweep.log_path.ends_with(".out") && !sweep.log_path.ends_with(".txt")) {
    reject_usage(
        fmt::format("{} stands where the log's name belongs", shell_quote(sweep.log_path)),
        fmt::format("put a name such as log/{}.log before the command", join(varying, "-")));
  }
  reject_usage(
      fmt::format("{} jobs would write the one log {}", sharing, sweep.log_of(sweep.first_job())),
      fmt::format("put {} in its name, as in log/{}.log", join(left_out, " and "),
                  join(varying, "-")));
}

void refuse_shared_log(const Sweep& sweep) {
  const auto shared = ask_file(sweep.log_pattern(), [sweep] { return find_shared_log(sweep); });
  if (!shared) return;
  const auto [one, other] = *shared;
  Finding finding{.id = "usage",
                  .summary = "2 jobs would write the one log " + sweep.log_of(one),
                  .fix = "name the log so that each job has a file of its own"};
  for (const int job : {one, other}) {
    finding.evidence.push_back(sweep.name_jobs({job}) + ": " + sweep.log_of(job));
  }
  if (sweep.values_of(one) == sweep.values_of(other)) {
    finding.fix = "give each value once; to repeat the jobs, add a range such as RUN=1:2";
  }
  throw Refusal(finding, exit_status::usage);
}

// With the log's name left out, the script stands in its place.
void refuse_to_overwrite(const Sweep& sweep) {
  const std::string log = sweep.log_of(sweep.first_job());
  if (!ask_file(log, [log] { return holds_other_content(log); })) return;
  reject_usage(fmt::format("'{}' is not a log, and the job's log would overwrite it", log),
               fmt::format("name a log before the command, such as {}.log, or remove that file",
                           sweep.variables.empty() ? "job" : sweep.variables.front().name));
}

// Added to the end of a line that has run, it would have every job run again, fail, and overwrite
// its finished log. A program may have such an option too, so the log has to show the slip.
void refuse_late_pick(const Sweep& sweep) {
  const Words& typed = own_command_line().operands;
  for (const std::string pick : {"failed", "incomplete"}) {
    for (const Words& late : {Words{"--pick", pick}, Words{"--pick=" + pick}}) {
      const auto found = std::search(typed.begin(), typed.end(), late.begin(), late.end());
      if (found == typed.end()) continue;
      std::string line = sweep.command_of(sweep.first_job());
      const std::string added = ' ' + join(late, " ");
      if (!contains(line, added)) continue;
      line.erase(line.find(added), added.size());
      const std::string log = sweep.log_of(sweep.first_job());
      if (!ask_file(log, [log, line] { return is_log_of(log, line); })) continue;
      Words operands(typed.begin(), found);
      operands.insert(operands.end(), found + std::ssize(late), typed.end());
      reject_usage("after the log's name, --pick would go to the program, and every job would run",
                   Fix::with_program(operands, {"--pick", pick}) +
                       "   # if it is the program's own, give the logs another name");
    }
  }
}

}  // namespace

void check_logs(const Sweep& sweep) {
  refuse_names_left_out(sweep);
  // A number tells the logs apart, and Kaldi's recipes start thousands of queues.
  if (sweep.form != Sweep::Form::run_pl) refuse_shared_log(sweep);
  refuse_to_overwrite(sweep);
  refuse_late_pick(sweep);
}

}  // namespace gpulaunch
