#include "launcher/job/next_attempt.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "runtime/base/error.hpp"
#include "runtime/base/text.hpp"
#include "runtime/json/codec.hpp"

namespace gpulaunch {
namespace {

constexpr int most_repeats = 3;

bool covers(const RestartPolicy& policy, const AttemptRecord& ended) {
  return policy.on_any || (policy.on_machine && ended.cause_class == FindingClass::machine) ||
         (policy.on_hang && ended.cause_class == FindingClass::hang) ||
         std::ranges::count(policy.statuses, ended.outcome.status) > 0;
}

/// "a fault of the machine (node-lost)"
std::string name_cause(const AttemptRecord& ended) {
  const std::string id = ended.cause ? to_text(*ended.cause) : "no finding";
  if (ended.cause_class == FindingClass::machine)
    return fmt::format("a fault of the machine ({})", id);
  if (ended.cause_class == FindingClass::hang) return fmt::format("a hang ({})", id);
  return fmt::format("{} ({}, status {})",
                     ended.cause_class == FindingClass::program ? "an error of the program"
                                                                : "a failure of unknown cause",
                     id, ended.outcome.status);
}

Finding no_progress(const AttemptRecord& ended) {
  return {.id = "no-progress",
          .summary = fmt::format("{} attempts in a row ended in {}, so the job is not restarted",
                                 most_repeats, name_cause(ended)),
          .evidence = {"the last two printed no line with the text of --progress"},
          .fix =
              "mend the cause above; if the job did get further, give --progress a text that "
              "it prints"};
}

}  // namespace

void read_restart_causes(std::string_view text, RestartPolicy& policy) {
  policy.on_any = policy.on_machine = policy.on_hang = false;
  policy.statuses.clear();
  for (const std::string_view entry : split(text, ',')) {
    const std::string word = to_lower(trim(entry));
    const std::vector<int> statuses = parse_ranges(word).value_or(std::vector<int>{});
    const auto is_status = [](int status) { return status >= 1 && status <= 255; };
    if (!is_one_of(word, "any machine hang") &&
        (statuses.empty() || !std::ranges::all_of(statuses, is_status))) {
      throw Failure("a list of any, machine, hang and exit statuses, such as machine,hang,75");
    }
    policy.on_any |= word == "any";
    policy.on_machine |= word == "machine";
    policy.on_hang |= word == "hang";
    policy.statuses.insert(policy.statuses.end(), statuses.begin(), statuses.end());
  }
}

void describe(Fields& field, Attempt& attempt) {
  field("number", attempt.number);
  field("restarts", attempt.restarts);
  field("keeps_gpus", attempt.keeps_gpus);
}

void describe(Fields& field, Next& next) { field("attempt", next.attempt); }

bool has_failed(const Outcome& outcome) {
  return (outcome.ending == Ending::rank_failed || outcome.ending == Ending::stopped) &&
         outcome.signal == 0;
}

bool outlives_gpu(const RestartPolicy& policy, const Attempt& attempt) {
  return (policy.on_any || policy.on_machine) &&
         (policy.limit ? attempt.restarts < *policy.limit : policy.is_elastic);
}

Next decide_next(const RestartPolicy& policy, const Attempt& attempt, const AttemptRecord& ended) {
  if (!has_failed(ended.outcome)) return {};
  const bool has_changed = !ended.left_out.empty();
  const std::string change = has_changed ? ", without " + ended.left_out.text() : "";
  Attempt next = attempt;
  next.keeps_gpus = false;
  if (!ended.started) return has_changed ? Next{next, "trying again" + change} : Next{};
  ++next.number;
  if (ended.cause == FindingId("node-joined")) return {next, "restart, since a node has joined"};

  const bool is_free = !policy.limit && policy.is_elastic && has_changed;
  const int limit = policy.limit.value_or(0);
  if (!is_free && attempt.restarts >= limit) {
    if (limit == 0 && !policy.is_elastic) return {};
    if (!policy.limit) return {.notice = "not restarted: that takes --max-restarts"};
    return {.notice = fmt::format("not restarted: --max-restarts {} allows no more", limit)};
  }
  if (!covers(policy, ended))
    return {.notice = "not restarted: --restart-on does not cover " + name_cause(ended)};

  next.failure = has_changed ? "" : name_cause(ended);
  const bool is_repeat = !has_changed && !ended.progressed && next.failure == attempt.failure;
  next.repeats = is_repeat ? attempt.repeats + 1 : 1;
  if (policy.knows_progress && next.repeats >= most_repeats)
    return {.findings = {no_progress(ended)}};
  next.keeps_gpus = !has_changed;
  const std::string count = is_free ? "" : fmt::format(" {} of {}", ++next.restarts, limit);
  return {next, fmt::format("restart{} after {}{}", count, name_cause(ended), change)};
}

}  // namespace gpulaunch
