#include "launcher/job/observed.hpp"

#include <algorithm>
#include <tuple>

#include "launcher/decide/checks/checks.hpp"
#include "launcher/decide/placement/place.hpp"
#include "launcher/observe/probe/probe.hpp"
#include "launcher/observe/program/inspect.hpp"
#include "launcher/system/leases/leases.hpp"
#include "launcher/system/notices.hpp"

namespace gpulaunch {

Environment job_environment(const JobRequest& request) {
  return request.simulate ? simulation_environment(*request.simulate, current_environment())
                          : current_environment();
}

const ProgramFacts& program_of(const JobRequest& request, const Environment& env) {
  // Deciding on a hand-over asks first, and following a script's imports can take a while.
  using Question = std::tuple<std::vector<std::string>, Environment, std::optional<std::string>>;
  static std::optional<std::pair<Question, ProgramFacts>> last;
  const auto question = std::tie(request.argv, env, request.python);
  if (!last || last->first != question)
    last.emplace(question, inspect_program(request.argv, env, request.python));
  return last->second;
}

Machine machine_of(const JobRequest& request, const Environment& env, ProbeDepth depth,
                   const std::string& group) {
  if (request.plan.no_gpu && depth == ProbeDepth::quick) {
    const bool needs_sockets = request.plan.bind == Binding::cores || request.report;
    depth = needs_sockets ? ProbeDepth::cpus : ProbeDepth::cores;
  }
  ProbeRequest how{.depth = depth, .on_waiting = tell_waiting, .group = group};
  if (request.verify.timeout) how.deadline = *request.verify.timeout;
  Machine machine = probe_machine(env, how);
  clear_waiting();
  return machine;
}

Machine machine_after_failure(JobRequest request, const Environment& env, ProbeDepth depth) {
  constexpr Duration patience = std::chrono::seconds(10);
  request.verify.timeout = std::min(patience, request.verify.timeout.value_or(patience));
  return machine_of(request, env, depth);
}

Observed observe(const JobRequest& request, ProbeDepth depth, const std::string& group) {
  reject_contradictions(request.plan);
  Observed seen{.env = job_environment(request)};
  const auto missing =
      request.command == "run" ? find_missing_script(request.argv, seen.env) : std::nullopt;
  if (missing && has_error(apply_skips({*missing}, request.skipped_ids)))
    throw Refusal(*missing, exit_status::not_found);
  seen.program = program_of(request, seen.env);

  // A check that ends during the probe still leaves its processes in what the probe saw.
  const auto meets_check = [&] {
    return depth == ProbeDepth::quick && !request.plan.no_gpu &&
           Leases(seen.env).is_check_running();
  };
  seen.met_check = meets_check();
  seen.machine = machine_of(request, seen.env, depth, seen.met_check ? "" : group);
  seen.met_check = seen.met_check || meets_check();
  if (!is_cpu_job(seen.machine, request.plan, seen.env))
    seen.findings = apply_skips(check_driver(seen.machine, seen.env), request.skipped_ids);
  return seen;
}

}  // namespace gpulaunch
