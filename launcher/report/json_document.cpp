#include "launcher/report/json_document.hpp"

#include "runtime/json/codec.hpp"

namespace gpulaunch {
namespace {

std::string_view ending_name(Ending ending) {
  if (ending == Ending::success) return "success";
  if (ending == Ending::rank_failed) return "rank_failed";
  if (ending == Ending::interrupted) return "interrupted";
  if (ending == Ending::timed_out) return "timed_out";
  return ending == Ending::output_closed ? "output_closed" : "stopped";
}

Json exit_json(const RankExit& exit) {
  Json json;
  json.set("rank", encode(exit.rank))
      .set("pid", encode(exit.pid))
      .set("status", exit.unkillable ? Json() : encode(exit.status()))
      .set("signal", exit.signal != 0 ? encode(exit.signal) : Json())
      .set("after_s", encode(to_seconds(exit.after)))
      .set("told_to_stop", encode(exit.told_to_stop));
  if (!exit.last_stdout.empty()) json.set("last_stdout", encode(exit.last_stdout));
  if (!exit.last_stderr.empty()) json.set("last_stderr", encode(exit.last_stderr));
  return json;
}

Json attempt_json(const AttemptRecord& attempt) {
  Json::Array exits;
  for (const RankExit& exit : attempt.outcome.exits) exits.push_back(exit_json(exit));
  return Json()
      .set("number", encode(attempt.number))
      .set("ending", encode(ending_name(attempt.outcome.ending)))
      .set("elapsed_s", encode(to_seconds(attempt.outcome.elapsed)))
      .set("started", encode(attempt.started))
      .set("status", encode(attempt.outcome.status))
      .set("cause", encode(attempt.cause))
      .set("cause_class", attempt.cause ? encode(attempt.cause_class) : Json())
      .set("cause_rank", encode(attempt.cause_rank))
      .set("left_out", encode(attempt.left_out))
      .set("lost_s", encode(attempt.lost_s))
      .set("exits", Json(std::move(exits)));
}

// Other people's processes and the host's settings are no part of this job.
Json machine_json(const Machine& machine) {
  std::vector<Gpu> gpus = machine.gpus;
  for (Gpu& gpu : gpus) {
    gpu.processes.clear();
    for (MigSlice& slice : gpu.mig_slices) slice.processes.clear();
  }
  return Json()
      .set("hostname", encode(machine.hostname))
      .set("driver", encode(machine.driver))
      .set("cuda", encode(machine.cuda))
      .set("gpus", encode(gpus));
}

}  // namespace

Json json_document(bool simulated, const Findings& findings) {
  return Json()
      .set("format", encode(1))
      .set("simulated", encode(simulated))
      .set("findings", encode(findings));
}

Json plan_document(const Plan& plan) {
  Json document = json_document(plan.simulated, plan.findings);
  if (!plan.ranks.empty()) {
    document.set("visible", encode(plan.visible));
    document.set("visible_reason", encode(plan.visible_reason));
  }
  document.set("wrapped", encode(plan.wrapped.has_value()));
  document.set("ranks", encode(as_started(plan).ranks));
  return document;
}

Json record_document(const JobRecord& record) {
  Json::Array attempts;
  for (const AttemptRecord& attempt : record.attempts) attempts.push_back(attempt_json(attempt));
  return json_document(record.simulated, record.findings)
      .set("verdict", encode(verdict_of(record)))
      .set("status", encode(record.status))
      .set("command", encode(record.command))
      .set("argv", encode(record.argv))
      .set("started", encode(record.started))
      .set("elapsed_s", encode(to_seconds(record.elapsed)))
      .set("machine", machine_json(record.machine))
      .set("ranks", encode(record.plan.ranks))
      .set("verification", encode(record.verification))
      .set("collective", encode(record.collective))
      .set("curve", encode(record.curve))
      .set("pairs", encode(record.pairs))
      .set("deep", record.deep.empty() ? Json() : encode(record.deep))
      .set("attempts", Json(std::move(attempts)))
      .set("bad_hosts", encode(record.bad.hosts))
      .set("bad_gpus", encode(record.bad.gpus))
      .set("lost_s", encode(record.lost_s))
      .set("gpu_use", encode(record.gpu_use));
}

}  // namespace gpulaunch
