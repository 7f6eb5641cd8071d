// One cause gives one finding, also where a check sees the cause and a later step its effect.

#include <algorithm>

#include "launcher/decide/checks/checks.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {
namespace {

/// A failure of the verifier that a check explains. NCCL tells such failures apart only in words.
struct Causation {
  std::vector<FindingId> causes;
  FindingId effect;
  std::vector<std::string_view> library_says;  // Any of these.
};

const std::vector<Causation>& causations() {
  static const std::vector<Causation> all{
      {{"gpu-lost"}, "verify-nccl-failed", {" is lost", "nvmlDeviceGetHandleBy"}},
      {{"gpu-remap-failed", "gpu-remap-pending", "gpu-needs-recovery", "gpu-ecc-errors"},
       "verify-cuda-failed",
       {"ECC error"}},
      {{"gpu-memory-corrupt", "gpu-miscomputes", "peer-copy-corrupt"}, "verify-wrong-data", {""}},
      {{"shm-too-small"}, "verify-nccl-failed", {"shared memory", "/dev/shm"}},
      {{"memlock-low"}, "verify-nccl-failed", {"ibv_reg_mr", "ibv_create_"}},
      {{"nccl-interface"},
       "verify-nccl-failed",
       {"no socket interface", "No route to host", "Network is unreachable"}},
  };
  return all;
}

/// A check and a later step can both see these: the planner the first, the verifier the others.
bool is_seen_twice(FindingId id) {
  return id == "gpu-lost" || id == "mig-shared-card" || id == "slow-start";
}

/// A cause on certain cards explains only an effect that is known to be on those.
bool is_on_same_gpus(const Finding& cause, const Finding& effect) {
  if (!cause.gpus) return true;
  return effect.gpus && std::ranges::all_of(*effect.gpus, [&](const std::string& uuid) {
           return std::ranges::count(cause.gpus.value_or(std::vector<std::string>{}), uuid) > 0;
         });
}

Finding folded(Finding cause, Finding effect) {
  if (cause.id == effect.id) {
    if (cause.id == "gpu-lost" && cause.severity == Severity::error) std::swap(cause, effect);
    effect.evidence.insert(effect.evidence.end(), cause.evidence.begin(), cause.evidence.end());
    return effect;
  }
  cause.evidence.push_back("as a consequence, " + effect.summary);
  if (effect.caused_by == FindingId("gpu-lost")) {
    cause.fix = effect.fix + "; or " + cause.fix;  // The planner knows how to do without that GPU.
  } else if (!effect.evidence.empty()) {
    cause.evidence.push_back(effect.evidence.front());
  }
  if (effect.severity != Severity::error) return cause;
  // Skipping the cause alone would only bring the effect back.
  cause.skippable = effect.skippable;
  if (effect.skippable) cause.skip_with = {to_text(effect.id)};
  cause.severity = Severity::error;
  return cause;
}

/// The ids of the findings that would explain this one, likeliest first.
std::vector<FindingId> possible_causes(const Finding& effect) {
  if (effect.caused_by) return {*effect.caused_by};
  if (is_seen_twice(effect.id)) return {effect.id};
  const auto is_slice = [](const std::string& uuid) { return Device{uuid}.is_slice(); };
  if (effect.id == "verify-wrong-gpu" && effect.gpus && std::ranges::any_of(*effect.gpus, is_slice))
    return {"mig-one-per-process"};
  std::vector<FindingId> ids;
  const auto is_said = [&](std::string_view text) { return contains(effect.library_error, text); };
  for (const Causation& rule : causations()) {
    if (rule.effect == effect.id && std::ranges::any_of(rule.library_says, is_said))
      ids.insert(ids.end(), rule.causes.begin(), rule.causes.end());
  }
  return ids;
}

/// Whether a cause has taken the effect in.
bool fold_into_cause(const std::vector<Findings*>& lists, const Finding& effect) {
  for (const FindingId id : possible_causes(effect)) {
    for (Findings* list : lists) {
      for (Finding& cause : *list) {
        if (&cause == &effect && id == effect.id) return false;
        if (cause.id != id || !is_on_same_gpus(cause, effect)) continue;
        // A note is what --skip-check has left of an error.
        const bool skipped = cause.severity == Severity::note || effect.severity == Severity::note;
        if (skipped && id != effect.id) continue;
        cause = folded(cause, effect);
        return true;
      }
    }
  }
  return false;
}

}  // namespace

void fold_effects(const std::vector<Findings*>& lists) {
  for (Findings* list : lists) {
    for (auto finding = list->begin(); finding != list->end();) {
      finding = fold_into_cause(lists, *finding) ? list->erase(finding) : finding + 1;
    }
  }
}

Findings with_effects_folded(Findings findings) {
  fold_effects({&findings});
  return findings;
}

Findings with_lost_gpus_blamed(Findings findings, const Machine& machine) {
  const CheckAnswer answer = check_gpu_count({.machine = machine, .plan = {}, .env = {}});
  if (known(answer) == nullptr) return findings;
  Findings tried = findings;
  append(tried, *known(answer));
  fold_effects({&tried});
  return tried.size() <= findings.size() ? tried : findings;
}

bool awaits_verification(const Finding& finding) {
  return is_seen_twice(finding.id) || finding.id == "mig-one-per-process" ||
         std::ranges::any_of(causations(), [&](const Causation& rule) {
           return std::ranges::count(rule.causes, finding.id) > 0;
         });
}

}  // namespace gpulaunch
