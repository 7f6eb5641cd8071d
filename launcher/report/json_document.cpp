#include "launcher/report/json_document.hpp"

#include "runtime/json/codec.hpp"

namespace gpulaunch {

Json json_document(bool simulated, const Findings& findings) {
  Json document;
  document.set("format", encode(1));
  document.set("simulated", encode(simulated));
  document.set("findings", encode(findings));
  return document;
}

Json plan_document(const Plan& plan) {
  Json document = json_document(plan.simulated, plan.findings);
  if (!plan.ranks.empty()) {
    document.set("visible", encode(plan.visible));
    document.set("visible_reason", encode(plan.visible_reason));
  }
  document.set("ranks", encode(plan.ranks));
  return document;
}

}  // namespace gpulaunch
