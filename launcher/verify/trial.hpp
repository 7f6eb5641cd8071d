#pragma once

#include <functional>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "launcher/verify/rank_table.hpp"
#include "launcher/verify/verify.hpp"
#include "runtime/verifier/report.hpp"

namespace gpulaunch {

/// A setting that turns off one of NCCL's paths.
struct NcclSwitch {
  std::string_view name;
  std::string_view value;
  std::string_view cause;  // What it suggests when the all-reduce passes only with it.
  size_t least_ranks = 2;
  bool needs_network = false;
};
/// The one that costs least bandwidth first.
std::span<const NcclSwitch> nccl_switches();

/// One start of the verifier. It holds no command, path or variable, since it is sent to the
/// other agents.
struct Trial {
  std::vector<std::vector<int>> groups;  // Of ranks. The others sit it out.
  /// Else the groups must be disjoint: they run at once, and one's failure leaves the rest alone.
  bool one_by_one = false;
  bool ids_only = false;
  bool time_nvml = false;
  bool judges_bandwidth = false;  // Against a limit, so a large size is reached whatever it costs.
  bool is_launch = false;
  std::optional<size_t> nccl_switch;  // Its place in nccl_switches().
  std::optional<verifier::Sweep> sweep;
  std::optional<verifier::DeepTest> deep;
  double start_timeout_s = 180;
  double collective_timeout_s = 30;
  std::optional<double> total_timeout_s;
  std::string purpose;  // For the status line.
};
void describe(Fields& field, Trial& trial);

using Reports = std::vector<verifier::Report>;
/// The reports of those ranks.
Reports reports_of(const Reports& reports, const std::vector<int>& ranks);
std::string step_name(verifier::Step step);

/// What the leader has, to choose trials and to judge them.
struct TrialRunner {
  const RankTable& table;
  const VerifyRequest& request;
  bool simulated = false;
  /// Gives the last report of each rank that took part, by ascending rank.
  std::function<Reports(const Trial&)> run;
  std::set<std::string_view> switches_set;  // The names of those that are already in force.

  /// All the ranks together, with the request's deadlines.
  [[nodiscard]] Trial first_trial() const;
};

/// Collective. The leader calls `lead`, all run the trials that it asks for, and all get its
/// answer. The verifier starts just as the program will. Throws Refusal if it is interrupted.
std::string run_trials(const Machine& machine, const Plan& plan, const VerifyRequest& request,
                       const Environment& env,
                       const std::function<std::string(const TrialRunner&)>& lead);

}  // namespace gpulaunch
