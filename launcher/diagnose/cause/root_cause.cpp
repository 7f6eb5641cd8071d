#include "launcher/diagnose/cause/root_cause.hpp"

#include <algorithm>
#include <csignal>

namespace gpulaunch {
namespace {

bool is_crash(int signal) {
  return signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGFPE;
}

// A shell or `conda run` in front of the program turns its signal into a status.
int signal_behind(const RankExit& exit) {
  if (exit.signal != 0) return exit.signal;
  const int signal = exit.code - exit_status::signal_base;
  return is_crash(signal) || signal == SIGKILL || signal == SIGTERM ? signal : 0;
}

bool failed_unprompted(const RankExit& exit) { return !exit.told_to_stop && exit.status() != 0; }

bool has_own_status(const RankExit& exit, int signal, Duration our_kill) {
  if (exit.unkillable || exit.status() == 0) return false;
  if (!exit.told_to_stop) return true;
  // A killed process with much memory takes seconds to go, so its peers may be reaped before it.
  return signal == SIGKILL ? exit.after < our_kill : signal != SIGTERM;
}

bool kernel_killed(const RankResult& result, const MemoryKills& memory) {
  if (std::count(memory.pids.begin(), memory.pids.end(), result.exit->pid) > 0) return true;
  if (memory.count == 0 || !result.own_status) return false;
  const bool child_killed =
      result.output.role() == LogRole::death && result.output.match->id == "killed-from-outside";
  return result.signal == SIGKILL || child_killed;
}

RankEnd end_of(const RankResult& result, const MemoryKills& memory) {
  const auto& match = result.output.match;
  const bool told_to_stop = result.exit->told_to_stop;
  if (result.exit->status() == 0 && !told_to_stop) return RankEnd::finished;
  if (kernel_killed(result, memory)) return RankEnd::out_of_memory;
  if (result.own_status && result.signal == SIGKILL) return RankEnd::killed;
  // An exception that was caught and printed does not explain a crash.
  const bool crashed_later = match && match->caught && match->role == LogRole::error &&
                             result.own_status && is_crash(result.signal);
  if (match && match->is_own_failure() && !crashed_later) return RankEnd::erred;
  if (result.output.role() == LogRole::effect) return RankEnd::lost_peer;
  if (!result.own_status) return RankEnd::stopped;
  if (is_crash(result.signal)) return RankEnd::crashed;
  const bool own_signal =
      result.signal == SIGABRT || result.signal == SIGPIPE || result.signal == SIGTRAP;
  return result.exit->signal != 0 && !own_signal ? RankEnd::killed : RankEnd::failed;
}

const RankResult& first_to_fail(const std::vector<RankResult>& results) {
  const auto first = std::find_if(results.begin(), results.end(), [](const RankResult& result) {
    return failed_unprompted(*result.exit);
  });
  return first == results.end() ? results.front() : *first;
}

}  // namespace

bool blames_peer(const RankResult& result) {
  return result.end == RankEnd::lost_peer ||
         (result.end == RankEnd::failed && result.output.role() == LogRole::vague);
}

std::vector<RankResult> list_results(const Outcome& outcome, const Circumstances& circumstances) {
  const auto first = std::find_if(outcome.exits.begin(), outcome.exits.end(), failed_unprompted);
  const Duration our_kill =
      (first == outcome.exits.end() ? Duration{} : first->after) + circumstances.grace;
  std::vector<RankResult> results;
  for (const RankExit& exit : outcome.exits) {
    RankResult result{.exit = &exit, .output = read_output(exit), .signal = signal_behind(exit)};
    result.own_status = has_own_status(exit, result.signal, our_kill);
    result.end = end_of(result, circumstances.memory);
    results.push_back(std::move(result));
  }
  return results;
}

const RankResult& find_root_cause(const std::vector<RankResult>& results) {
  const RankResult& first = first_to_fail(results);
  const auto weight = [&](const RankResult& result) {
    if (result.end == RankEnd::out_of_memory) return 7;
    if (&result == &first && first.end >= RankEnd::erred) return 6;
    // Against a first rank that gives no reason, only a rank that died of a known one counts:
    // the rest may have logged an error that they survived, or stumbled over the request to stop.
    const bool known_cause = result.end == RankEnd::erred && result.output.role() == LogRole::cause;
    if (!blames_peer(first) && !(known_cause && result.own_status))
      return &result == &first ? 1 : 0;
    if (result.end == RankEnd::killed) return 5;
    if (result.end == RankEnd::erred) return known_cause ? 4 : 3;
    if (result.end >= RankEnd::failed && result.output.role() != LogRole::vague) {
      return result.exit->told_to_stop && result.end == RankEnd::failed ? 2 : 3;
    }
    return &result == &first ? 1 : 0;
  };
  return *std::max_element(results.begin(), results.end(),
                           [&](const RankResult& left, const RankResult& right) {
                             return weight(left) < weight(right);
                           });
}

}  // namespace gpulaunch
