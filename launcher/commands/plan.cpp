#include "launcher/commands/plan.hpp"

#include "launcher/decide/checks/checks.hpp"
#include "launcher/decide/placement/place.hpp"
#include "launcher/job/job_checks.hpp"
#include "launcher/report/json_document.hpp"
#include "launcher/report/plan_text.hpp"
#include "launcher/system/notices.hpp"
#include "launcher/system/print.hpp"

namespace gpulaunch {
namespace {

/// The planner's findings, and the errors for which `run` would refuse this plan.
Findings judge_plan(const JobRequest& request, const Placement& placed) {
  Findings findings = with_lost_gpus_blamed(placed.findings(), placed.seen.machine);
  if (has_error(findings)) return findings;
  for (const Finding& finding : check_machine(request, placed)) {
    if (finding.severity == Severity::error) findings.push_back(finding);
  }
  return with_effects_folded(findings);
}

int print_plan(const PlanCommand& command, const Agent& agent) {
  const JobRequest& request = command.job;
  const Observed seen = observe(request, ProbeDepth::quick, agent.role.rendezvous.job);
  Leases leases(seen.env);
  const Placement placed = place_job(agent, seen, leases, Reservation::none);
  Plan plan = placed.whole_plan;
  plan.findings = gather_findings(agent, judge_plan(request, placed));
  const bool refused = has_error(plan.findings);
  if (!agent.cluster.is_leader()) return refused ? exit_status::refused : 0;
  if (refused && request.wait && only_needs_waiting(plan)) {
    plan.findings.back().evidence.emplace_back("run would wait here, and start once they are free");
    plan.findings.back().fix = "add --allow-busy, to see a mapping now";
  }
  if (refused) plan.ranks.clear();
  if (command.json) append(plan.findings, request.findings);
  if (command.json) return print(plan_document(plan).pretty(), refused ? exit_status::refused : 0);
  if (refused) throw Refusal(plan.findings);

  std::string text = format_plan(plan);
  text += command.site_defaults;
  if (request.output.verbose) text += format_environments(as_started(plan));
  print(text);
  tell(plan.findings, request.output.quiet);
  return 0;
}

}  // namespace

int show_plan(const PlanCommand& command) {
  JobRequest request = command.job;
  // It takes all of run's options, but writes no file and has no job to time.
  request.report.reset();
  request.timeout.reset();
  request.recording = {};
  return run_agent(request,
                   [&](const Agent& agent, Recorder&) { return print_plan(command, agent); });
}

}  // namespace gpulaunch
