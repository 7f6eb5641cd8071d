#include <fmt/core.h>

#include "launcher/verify/judge.hpp"
#include "launcher/verify/localise.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {

Localised try_switches(const Inquiry& inquiry,
                       const std::function<bool(const NcclSwitch&)>& is_set) {
  const bool has_network = nodes_of(inquiry.roster).size() > 1;
  std::vector<std::string> tried;
  Localised found;
  for (size_t place = 0; place < nccl_switches().size() && found.fix.empty(); ++place) {
    const NcclSwitch& candidate = nccl_switches()[place];
    if (inquiry.roster.size() < candidate.least_ranks || is_set(candidate)) continue;
    if (candidate.needs_network && !has_network) continue;

    const std::string setting = fmt::format("{}={}", candidate.name, candidate.value);
    Trial trial = inquiry.trial;
    trial.nccl_switch = place;
    trial.purpose = "trying again with " + setting;
    const std::optional<Reports> reports = inquiry.run(trial);
    if (!reports) break;
    if (find_trouble(inquiry.roster, *reports)) {
      tried.push_back(setting);
      continue;
    }
    found.evidence.push_back(
        fmt::format("it passes with {}, which suggests that {}", setting, candidate.cause));
    found.fix = "export " + setting;
  }
  if (found.fix.empty() && !tried.empty()) {
    found.evidence.push_back("it also fails with " + join(tried, ", with "));
  }
  return found;
}

}  // namespace gpulaunch
