#include "launcher/commands/preflight.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "launcher/commands/deep_check.hpp"
#include "launcher/commands/snapshot/compare.hpp"
#include "launcher/decide/checks/checks.hpp"
#include "launcher/decide/placement/grant.hpp"
#include "launcher/job/job_checks.hpp"
#include "launcher/job/launch.hpp"
#include "launcher/observe/program/executable.hpp"
#include "launcher/system/supervisor/waits.hpp"
#include "runtime/base/error.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {
namespace {

/// A node is not drained for what a caller has on its own LD_LIBRARY_PATH.
void excuse_callers_libraries(Findings& findings, const Machine& machine) {
  const bool on_callers_path = std::ranges::any_of(machine.host.libraries, [](const auto& library) {
    return !library.second.search_entry.empty();
  });
  for (Finding& finding : findings) {
    const bool wrong_copy = finding.id == "driver-stub" || finding.id == "driver-compat" ||
                            finding.id == "driver-mismatch";
    if (wrong_copy && on_callers_path) finding.severity = Severity::note;
  }
}

/// The idle whole cards, among those that a prolog's job was granted if it has any. Other people's
/// jobs are running. It takes that job's variables out of `env`.
std::vector<std::string> choose_idle_cards(const Machine& machine, Environment& env) {
  std::vector<Device> candidates = read_grant(machine, env).devices;
  if (candidates.empty()) candidates = all_devices(machine);
  std::erase_if(env, [](const auto& variable) {
    return variable.first == "CUDA_VISIBLE_DEVICES" || variable.first.starts_with("SLURM_");
  });
  const std::vector<UnusableGpu> unusable = read_grant(machine, env).unusable;
  std::vector<std::string> idle;
  for (const Device& device : candidates) {
    if (device.is_slice() || std::ranges::count(unusable, device, &UnusableGpu::device) > 0)
      continue;
    if (holders_of(machine, device, Leases(env).held_by_others({device.uuid})).empty())
      idle.push_back(device.uuid);
  }
  return idle;
}

std::vector<CheckResult> check_machine_and_program(const CheckCommand& command,
                                                   const JobRequest& request,
                                                   const Placement& placed, const Machine& good) {
  CheckInput input =
      check_input(request, placed, command.node ? CheckPurpose::node : CheckPurpose::preflight);
  input.expected_gpus = command.expected_gpus;
  input.has_expected_ports = std::ranges::any_of(good.host.rdma_ports, &RdmaPort::active);
  input.profiling = input.profiling || command.profiling;
  std::vector<CheckResult> results;
  for (CheckResult& result : run_machine_checks(input)) {
    const bool of_program = result.name == "command" || result.name == "program";
    if (of_program ? request.argv.empty() && !request.python : request.plan.no_gpu) continue;
    try {
      if (result.name == "program" && !request.argv.empty())
        resolve_executable(request.argv.front(), placed.seen.env);
    } catch (const Refusal& absent) {
      result = {result.name, std::nullopt, absent.findings()};
    }
    if (result.name == "occupants" && command.expects_idle) continue;  // It would repeat "idle".
    for (Finding& finding : result.findings) {
      if ((finding.gpus || command.node) && !finding.hosts)
        finding.hosts = {placed.seen.machine.hostname};
    }
    result.findings = apply_skips(result.findings, request.skipped_ids);
    results.push_back(std::move(result));
  }
  return results;
}

MachineFile read_good_node(const std::string& name) {
  MachineFile file = ask_file(name, [name] { return read_snapshot(name); });
  if (!file.machine.gpus.empty()) return file;
  throw Refusal(Finding{.id = "machine-file-invalid",
                        .summary = name + " has no GPUs, so it is no snapshot of a good node",
                        .fix = "on a good node: gpulaunch snapshot -o " + shell_quote(name)});
}

/// What --expect and --expect-idle ask for.
std::vector<CheckResult> check_expectations(const CheckCommand& command, const Observed& seen,
                                            const Machine& good) {
  std::vector<CheckResult> results;
  if (const auto& file = command.expected_node)
    results.push_back(
        run_check("expect", [&] { return check_expected(seen.machine, good, *file); }));
  if (command.expects_idle)
    results.push_back(run_check("idle", [&] { return check_idle(seen.machine, seen.env); }));
  for (CheckResult& result : results)
    result.findings = apply_skips(result.findings, command.job.skipped_ids);
  return results;
}

/// With --expect-idle, what is left on a GPU is the fault, and a smaller job is no fix for it.
void blame_leftovers(std::vector<CheckResult>& results) {
  const auto idle = std::ranges::find(results, "idle", &CheckResult::name);
  if (idle == results.end() || !has_error(idle->findings)) return;
  for (CheckResult& result : results) {
    if (has_finding(result.findings, "gpus-busy")) result = {result.name, no_gpus_chosen};
  }
}

/// The good node's driver is the right one, whichever most of the job's nodes have.
void trust_good_driver(std::vector<CheckResult>& results, const Machine& good) {
  if (known(good.driver) == nullptr) return;
  const auto is_outvoted = [](const Finding& one) { return one.id == "node-driver-differs"; };
  for (CheckResult& result : results) std::erase_if(result.findings, is_outvoted);
}

/// Why the GPUs cannot be tried, if they cannot.
std::optional<std::string> find_obstacle(const std::vector<CheckResult>& results) {
  for (const CheckResult& result : results) {
    if (!has_error(result.findings)) continue;
    if (result.name == "driver" || result.name == "mapping") return no_gpus_chosen;
    // What stops the program would stop the verifier too, under another name.
    if (result.name == "program") return "the program cannot run";
  }
  return std::nullopt;
}

/// Also sets the verification of `preflight`.
CheckResult check_all_reduce(const Agent& agent, bool of_node, TimePoint start,
                             Preflight& preflight) {
  const JobRequest& request = agent.request;
  const Observed& seen = preflight.placed.seen;
  if (request.verify.level == VerifyLevel::none) return {"all-reduce", "--verify none"};
  VerifyRequest how = verify_request(agent, seen);
  how.preflight = true;
  if (of_node) how.nccl.sure = false;  // A node need not have an NCCL of its own.
  if (request.timeout) how.total_timeout = *request.timeout - (Clock::now() - start);
  auto& proof = preflight.verification;
  CheckResult result = run_check("all-reduce", [&] {
    // With other agents, one that dropped out here would leave the rest waiting.
    if (how.total_timeout && how.total_timeout->count() <= 0 && agent.cluster.size() == 1)
      throw Failure("--timeout had passed before its turn");
    return proof.emplace(verify_plan(seen.machine, preflight.placed.plan, how, seen.env)).findings;
  });
  result.findings = apply_skips(result.findings, request.skipped_ids);
  // An all-reduce that failed has not passed, even if its finding was skipped.
  if (proof && proof->proved != VerifyLevel::all_reduce && result.status() == "pass") {
    result.unknown = !proof->not_verified.empty()    ? proof->not_verified
                     : how.level == VerifyLevel::ids ? "--verify ids"
                                                     : "its failure was skipped";
  }
  return result;
}

}  // namespace

Preflight run_preflight(const CheckCommand& command, const Agent& caller) {
  const TimePoint start = Clock::now();
  JobRequest request = command.job;
  const Agent agent{request, caller.role, caller.cluster, caller.step_timeout};
  if (const auto limit = request.timeout)
    request.verify.timeout = std::min(*limit, request.verify.timeout.value_or(*limit));
  const MachineFile good =
      command.expected_node ? read_good_node(*command.expected_node) : MachineFile{};
  Observed seen = observe(request, request.plan.no_gpu ? ProbeDepth::cpus : ProbeDepth::full,
                          agent.role.rendezvous.job);
  request.verify.timeout = command.job.verify.timeout;

  Preflight preflight;
  std::vector<CheckResult>& results = preflight.results;
  if (!request.plan.no_gpu) results.push_back({.name = "driver", .findings = seen.findings});
  std::optional<std::string> obstacle = find_obstacle(results);
  std::optional<std::string> unjudged;
  Descriptor mark;
  // While the environment still says which GPUs the job of a prolog or an epilog has.
  std::vector<CheckResult> expectations = check_expectations(command, seen, good.machine);
  std::vector<Device> granted;
  if (!is_script_of_cpu_job(seen.env)) granted = read_grant(seen.machine, seen.env).devices;
  if (command.node) excuse_callers_libraries(results.front().findings, seen.machine);
  if (command.node && !obstacle) {
    mark = Leases(seen.env).mark_check();
    const std::vector<std::string> idle = choose_idle_cards(seen.machine, seen.env);
    request.plan = {.gpu_ids = join(idle, ",")};
    const size_t all = seen.machine.gpus.size();
    if (idle.empty()) {
      obstacle = "no whole GPU is idle";
    } else if (request.verify.min_bus_gbps && (idle.size() == 1 || idle.size() != all)) {
      request.verify.min_bus_gbps.reset();  // It is set for the whole node.
      unjudged = fmt::format("{} of {} could be used", idle.size(), count_of(all, "GPU"));
    }
  }

  Leases leases(seen.env);
  const auto reservation = command.node ? Reservation::node_check : Reservation::lease;
  preflight.placed =
      command.node && obstacle ? Placement{seen} : place_job(agent, seen, leases, reservation);
  const Findings& mapping = preflight.placed.plan.findings;
  if (!command.node) results.push_back({"mapping", obstacle, mapping});
  if (has_error(mapping)) obstacle = no_gpus_chosen;
  std::ranges::move(check_machine_and_program(command, request, preflight.placed, good.machine),
                    std::back_inserter(results));
  std::ranges::move(expectations, std::back_inserter(results));
  if (command.deep) results.push_back({"deep"});
  results = gather_results(agent, results);

  if (!obstacle) obstacle = find_obstacle(results);
  // If any agent was asked for it, all take part.
  const auto deep = std::ranges::find(results, "deep", &CheckResult::name);
  if (deep == results.end()) {
    if (!good.deep.empty())
      results.push_back({"deep", "--expect has speeds, but --deep was not given"});
  } else if (obstacle || (command.node && granted.empty())) {
    deep->unknown = obstacle.value_or(job_has_no_gpus);
  } else {
    DeepRequest how{command.node ? granted : devices_of(preflight.placed.plan), good.deep};
    if (request.timeout) how.deadline = start + *request.timeout;
    DeepCheck tested = run_deep_check(agent, preflight.placed, leases, how);
    *deep = {"deep", tested.unknown, apply_skips(tested.findings, request.skipped_ids)};
    preflight.deep = std::move(tested.results);
    if (tested.broke_off) obstacle = "a GPU did not get through the deep check";
  }
  if (!request.plan.no_gpu) {
    results.push_back(obstacle ? CheckResult{"all-reduce", obstacle}
                               : check_all_reduce(agent, command.node, start, preflight));
  }
  if (unjudged) results.push_back({"min-busbw", unjudged});
  if (const auto& abort = agent.cluster.aborted()) throw Refusal(abort->findings, abort->status);
  blame_leftovers(results);
  trust_good_driver(results, good.machine);
  std::vector<Findings*> lists;
  for (CheckResult& result : results) {
    lists.push_back(&result.findings);
    result.folded_status = result.status();
  }
  fold_effects(lists);
  return preflight;
}

}  // namespace gpulaunch
