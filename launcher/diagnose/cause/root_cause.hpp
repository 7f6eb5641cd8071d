#pragma once

#include <vector>

#include "launcher/diagnose/cause/diagnose.hpp"
#include "launcher/diagnose/cause/rank_output.hpp"

namespace gpulaunch {

/// How a rank of a failed job ended.
enum class RankEnd {
  finished,       // Exited with 0.
  stopped,        // Ended by gpulaunch, with nothing against it.
  lost_peer,      // Lost a peer, or waited for one in vain.
  failed,         // Ended badly by itself, and its output names no error of its own.
  erred,          // Its output shows an error of its own.
  crashed,        // SIGSEGV and its like.
  killed,         // By a signal that was not gpulaunch's.
  out_of_memory,  // Killed, and the kernel owns up to it.
};

struct RankResult {
  const RankExit* exit = nullptr;
  RankOutput output;
  RankEnd end = RankEnd::finished;
  int signal = 0;           // Also one that a wrapper passed on as 128+N.
  bool own_status = false;  // Its status is a failure, and not the mark of gpulaunch's signal.
};

/// Whether its output points away from itself: at a peer, or vaguely at NCCL.
bool blames_peer(const RankResult& result);
/// Every rank, in the order in which they ended.
std::vector<RankResult> list_results(const Outcome& outcome, const Circumstances& circumstances);
/// The rank with most against it. That is one which lost a peer only if there is no other.
const RankResult& find_root_cause(const std::vector<RankResult>& results);

}  // namespace gpulaunch
