#include "launcher/checks/one_cause.hpp"

#include <algorithm>
#include <array>

#include "runtime/base/text.hpp"

namespace gpulaunch {
namespace {

struct Causation {
  std::string_view causes;   // Ids, with spaces between.
  std::string_view effects;  // Likewise.
  std::string_view signs;    // The effect's evidence has one of these, with | between.
  bool verified = true;      // The effect comes from the verification.
  bool keeps_fix = false;    // The effect's own fix is still worth typing.
};

constexpr auto causations = std::to_array<Causation>({
    {"gpu-lost", "too-few-gpus", " is lost", false, true},
    {"gpu-lost", "gpu-unusable mask-unsettled", " is lost|no CUDA-capable device", false},
    {"gpu-lost", "verify-nccl-failed", " is lost|nvmlDeviceGetHandleBy"},
    {"gpu-remap-failed gpu-remap-pending gpu-needs-recovery gpu-ecc-errors",
     "verify-cuda-failed verify-nccl-failed", "ECC error"},
    {"mig-one-per-process", "verify-wrong-gpu", "MIG-"},
    {"shm-too-small", "verify-nccl-failed", "shared memory|/dev/shm"},
    {"memlock-low", "verify-nccl-failed", "ibv_reg_mr|ibv_create_"},
    {"nccl-interface", "verify-nccl-failed",
     "no socket interface|No route to host|Network is unreachable"},
    // The verifier has seen these for itself.
    {"mig-shared-card", "mig-shared-card", ""},
    {"slow-start", "slow-start", ""},
});

bool lists_id(std::string_view ids, const Finding& finding) {
  const auto words = split_words(ids);
  return std::ranges::count(words, finding.id) > 0;
}

bool shows_sign(const Causation& rule, const Finding& effect) {
  const std::string evidence = join(effect.evidence, "\n");
  const auto signs = split(rule.signs, '|');
  return rule.signs.empty() || std::ranges::any_of(signs, [&](std::string_view sign) {
           return contains(evidence, sign);
         });
}

Finding folded(Finding cause, Finding effect, const Causation& rule) {
  if (cause.id == effect.id) {
    effect.evidence.insert(effect.evidence.end(), cause.evidence.begin(), cause.evidence.end());
    return effect;
  }
  cause.evidence.push_back("as a consequence, " + effect.summary);
  if (rule.verified) cause.evidence.push_back(effect.evidence.front());
  if (rule.keeps_fix) cause.fix = effect.fix + "; or " + cause.fix;
  if (effect.severity != Severity::error) return cause;
  // Skipping the cause alone would only bring the effect back.
  if (effect.skippable) {
    const bool both = cause.severity == Severity::error;
    cause.fix += "; to go on regardless: --skip-check " + (both ? cause.id + "," : "") + effect.id;
  }
  cause.severity = Severity::error;
  cause.skippable = false;
  return cause;
}

/// Whether a cause has taken the effect in.
bool fold_into_cause(const std::vector<Findings*>& lists, const Finding& effect) {
  for (const Causation& rule : causations) {
    if (!lists_id(rule.effects, effect) || !shows_sign(rule, effect)) continue;
    for (Findings* list : lists) {
      for (Finding& cause : *list) {
        if (&cause == &effect && rule.causes == rule.effects) return false;
        if (!lists_id(rule.causes, cause)) continue;
        // A note is what --skip-check has left of an error.
        const bool skipped = cause.severity == Severity::note || effect.severity == Severity::note;
        if (skipped && cause.id != effect.id) continue;
        cause = folded(cause, effect, rule);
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

bool awaits_verification(const Finding& finding) {
  return std::ranges::any_of(causations, [&](const Causation& rule) {
    return rule.verified && lists_id(rule.causes, finding);
  });
}

}  // namespace gpulaunch
