#pragma once

#include <optional>
#include <vector>

#include "launcher/model/finding.hpp"
#include "launcher/verify/roster.hpp"
#include "launcher/verify/trial.hpp"

namespace gpulaunch {

enum class TroubleKind {
  identity,    // A wrong or a shared GPU.
  own_gpu,     // CUDA failed or hung before any rank depended on another.
  no_nccl,     // None was found.
  nccl_start,  // It would not load or start.
  collective,  // A hang or an error, which may show far from its cause.
  wrong_data,
  cut_short,  // By something other than these ranks, so it tells nothing of them.
};

struct Trouble {
  TroubleKind kind = TroubleKind::collective;
  Finding finding;
  std::vector<int> ranks;  // Where it showed.
  verifier::Step step = verifier::Step::start;
};

/// The one thing that went wrong among these ranks, if anything did: the cause, not its victims.
std::optional<Trouble> find_trouble(const Roster& roster, const Reports& reports);

/// A rank without the GPU that the plan gave it, or a GPU that several ranks have.
std::optional<Trouble> find_identity_trouble(const Roster& roster, const Reports& reports);

}  // namespace gpulaunch
