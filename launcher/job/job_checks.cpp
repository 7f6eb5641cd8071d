#include "launcher/job/job_checks.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "launcher/cluster/agreement.hpp"
#include "launcher/decide/checks/checks.hpp"
#include "launcher/observe/program/inspect.hpp"
#include "launcher/observe/program/needs.hpp"
#include "launcher/system/process/installation.hpp"
#include "runtime/base/files.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {
namespace {

Findings check_family(const OuterTask& task, const MpiUse& mpi, const Environment& env) {
  const bool offers_pmi = std::ranges::any_of(
      env, [](const auto& variable) { return variable.first.starts_with("PMI"); });
  if (task.launcher == Launcher::srun && !offers_pmi) {
    return {{.id = needs_launcher,
             .severity = Severity::warning,
             .summary = mpi.evidence + ", but this srun gives MPI no way to find the other tasks",
             .fix = fmt::format("srun --mpi={}; `srun --mpi=list` shows what there is",
                                mpi.family == MpiFamily::mpich ? "pmi2" : "pmix")}};
  }
  // MPICH can be built for PMIx, so only one of the two mix-ups is certain to fail.
  const bool under_hydra = task.launcher == Launcher::hydra && mpi.family == MpiFamily::open_mpi;
  const bool under_open_mpi = task.launcher == Launcher::open_mpi && mpi.family == MpiFamily::mpich;
  if (!under_hydra && !under_open_mpi) return {};
  return {
      {.id = needs_launcher,
       .severity = under_hydra ? Severity::error : Severity::warning,
       .summary = fmt::format(
           "{} started a program of another MPI, whose tasks would not find each other", task.name),
       .evidence = {mpi.evidence + (mpi.library.empty() ? "" : ", from " + mpi.library)},
       .fix = "start it with " + (mpi.launcher.empty() ? "the mpirun of that MPI" : mpi.launcher),
       .skippable = true}};
}

std::string way_around(const std::vector<std::string>& faulty, const std::string& host,
                       const Agent& agent, const Placement& placed) {
  const Observed& seen = placed.seen;
  std::vector<std::string> others;
  for (const RankPlan& rank : placed.whole_plan.ranks) {
    for (const Device& gpu : rank.gpus) {
      const std::string id = short_uuid(gpu.uuid);
      if (rank.host == host && !gpu.is_slice() && std::ranges::count(faulty, gpu.uuid) == 0 &&
          std::ranges::count(others, id) == 0) {
        others.push_back(id);
      }
    }
  }
  if (seen.env.contains("SLURM_JOB_ID")) {
    const auto name =
        host == seen.machine.hostname ? lookup(seen.env, "SLURMD_NODENAME") : std::nullopt;
    return "sbatch " +
           shell_quote("--exclude=" + name.value_or(std::string(short_host_name(host))));
  }
  // Only a node that is started by hand has options of its own.
  if (!agent.role.by_hand || others.empty()) return "start the job without " + host;
  return fmt::format("on {} alone, use the other GPUs: --gpu-ids {}", host, join(others, ","));
}

}  // namespace

CheckInput check_input(const JobRequest& request, const Placement& placed, CheckPurpose purpose) {
  const Observed& seen = placed.seen;
  CheckInput input{
      .machine = seen.machine,
      .plan = placed.plan,
      .env = seen.env,
      .purpose = purpose,
      .nodes = placed.identity.nodes,
      .peer = placed.peer_address,
      .program = seen.program.argv.empty() && !seen.program.python ? nullptr : &seen.program,
      .visibility_chosen = request.plan.visible != Visibility::automatic,
      .copies_chosen = request.wrap == false};
  const NcclChoice& nccl = seen.program.nccl;
  const bool version_is_sure = nccl.sure && known(nccl.copy.version) != nullptr;
  input.nccl = version_is_sure ? nccl.copy.version : seen.machine.nccl;
  // At the top of a batch script, the job to come is the whole allocation.
  for (const char* name : {"SLURM_JOB_NUM_NODES", "SLURM_NNODES"}) {
    const auto allocated = parse_integer<int>(lookup(seen.env, name).value_or(""));
    if (allocated && purpose == CheckPurpose::preflight)
      input.nodes = std::max(input.nodes, *allocated);
  }
  const std::vector<std::string>& typed = own_arguments();
  if (const auto own = std::ssize(typed) - std::ssize(request.argv);
      own >= 0 && std::equal(request.argv.begin(), request.argv.end(), typed.begin() + own)) {
    input.own_words.emplace(typed.begin(), typed.begin() + own);
  }
  if (purpose != CheckPurpose::launch)
    input.missing_script = find_missing_script(request.argv, seen.env);
  if (input.program != nullptr && !input.missing_script && !devices_of(placed.plan).empty())
    input.needs = read_program_needs(seen.program, planned_capabilities(seen.machine, placed.plan));
  const std::string program = request.argv.empty() ? "" : base_name(request.argv.front());
  input.profiling = program == "nsys" || program == "ncu";
  return input;
}

Findings check_machine(const JobRequest& request, const Placement& placed) {
  const CheckInput input = check_input(request, placed, CheckPurpose::launch);
  const Findings found =
      request.plan.no_gpu ? run_check("command", [&] { return check_command_line(input); }).findings
                          : findings_of(run_machine_checks(input));
  return apply_skips(found, request.skipped_ids);
}

Findings check_mpi_program(const Agent& agent, const ProgramFacts& program, size_t ranks) {
  const Role& role = agent.role;
  const JobRequest& request = agent.request;
  // An agent that is alone has not handed over, so it needs no launcher.
  if (!program.mpi || !request.may_need_mpi() || role.is_alone()) return {};
  if (role.rendezvous.size == 1 && ranks == 1) return {};
  if (!role.task || ranks > 1) {
    return {{.id = needs_launcher,
             .summary = program.mpi->evidence + ", so each rank must be a task of mpirun or srun",
             .fix = "start one task for each rank, and leave the counts to that launcher: mpirun "
                    "-n N gpulaunch " +
                    shell_command(request.argv),
             .skippable = true}};
  }
  if (request.identity.max_restarts > 0) {
    return {{.id = needs_launcher,
             .summary = "--max-restarts cannot restart an MPI program, whose ranks belong to " +
                        role.task->name,
             .fix = "leave it out, and let the scheduler requeue the job",
             .skippable = true}};
  }
  return check_family(*role.task, *program.mpi, program.env);
}

Findings look_for_cause(const Agent& agent, Placement placed, const Findings& said,
                        ProbeDepth depth) {
  if (agent.request.plan.no_gpu) return {};
  const JobRequest& request = agent.request;
  Observed& now = placed.seen;
  // Not the program again.
  now = {.env = now.env, .machine = machine_after_failure(request, now.env, depth)};
  Findings found = apply_skips(check_driver(now.machine, now.env), request.skipped_ids);
  append(found, check_machine(request, placed));
  std::erase_if(found, [&](const Finding& finding) {
    // A driver that is merely slow misses this deadline too.
    return finding.id == "driver-hung" || finding.id == "slow-start" ||
           finding.severity == Severity::note || has_finding(said, finding.id);
  });
  for (Finding& finding : found) confine_to_host(finding, now.machine.hostname, agent, placed);
  return found;
}

void confine_to_host(Finding& finding, const std::string& host, const Agent& agent,
                     const Placement& placed) {
  if (placed.identity.nodes == 1 || !finding.gpus) return;
  finding.hosts.emplace(1, host);
  finding.summary = fmt::format("on {}, {}", host, finding.summary);
  finding.fix = way_around(*finding.gpus, host, agent, placed) + "   # and tell the administrator";
}

void describe(Fields& field, CheckResult& result) {
  field("name", result.name);
  field("unknown", result.unknown);
  field("findings", result.findings);
}

Findings gather_findings(const Agent& agent, Findings own) {
  return gather_results(agent, {{.findings = std::move(own)}}).front().findings;
}

std::vector<CheckResult> gather_results(const Agent& agent, const std::vector<CheckResult>& own) {
  std::vector<CheckResult> merged;
  std::map<std::string, std::vector<HostFindings>> findings_by_check;
  for (int index = 0; const auto& results : agent.gather(own, "its checks")) {
    const std::string host = agent.cluster.host_of(index++);
    for (const CheckResult& result : results) {
      auto same = std::ranges::find(merged, result.name, &CheckResult::name);
      if (same == merged.end()) same = merged.insert(same, {result.name});
      if (!same->unknown) same->unknown = result.unknown;
      findings_by_check[result.name].push_back({host, result.findings});
    }
  }
  for (CheckResult& result : merged)
    result.findings = merge_findings(findings_by_check[result.name]);
  return agent.broadcast(merged);
}

}  // namespace gpulaunch
