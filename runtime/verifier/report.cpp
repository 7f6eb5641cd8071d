#include "runtime/verifier/report.hpp"

#include <fmt/core.h>

#include <array>

#include "runtime/json/codec.hpp"

namespace gpulaunch::verifier {

std::span<const std::string_view> enum_names(Step /*step*/) {
  static constexpr auto names = std::to_array<std::string_view>(
      {"process start", "library load", "NVML", "cuInit", "NCCL load", "context", "first kernel",
       "ncclGetUniqueId", "ncclCommInitRank", "first all-reduce", "all-reduce", "the collective",
       "the arithmetic test", "copying to and from the host", "the memory test",
       "copying between GPUs"});
  return names;
}

std::span<const std::string_view> enum_names(State /*state*/) {
  static constexpr auto names = std::to_array<std::string_view>(
      {"running", "done", "failed", "halted", "timed-out", "crashed"});
  return names;
}

void describe(Fields& field, Timing& timing) {
  field("step", timing.step);
  field("wall_s", timing.wall_s);
  field("user_s", timing.user_s);
  field("system_s", timing.system_s);
}

void describe(Fields& field, Identity& identity) {
  field("rank", identity.rank);
  field("host", identity.host);
  field("nccl_host_id", identity.nccl_host_id);
  field("gpus", identity.gpus);
  field("as_planned", identity.as_planned);
  field("nccl_version", identity.nccl_version);
}

void describe(Fields& field, Fault& fault) {
  field("call", fault.call);
  field("code", fault.code);
  field("message", fault.message);
}

void describe(Fields& field, Sample& sample) {
  field("type", sample.type);
  field("bytes", sample.bytes);
  field("in_place", sample.in_place);
  field("call_s", sample.call_s);
  field("wrong", sample.wrong);
  field("first_wrong", sample.first_wrong);
  field("collective", sample.collective);
  field("count", sample.count);
  field("checked", sample.checked);
}

void describe(Fields& field, GroupResult& result) {
  field("group", result.group);
  field("finished", result.finished);
  field("samples", result.samples);
  field("transports", result.transports);
}

void describe(Fields& field, Report& report) {
  field("rank", report.rank);
  field("host", report.host);
  field("state", report.state);
  field("step", report.step);
  field("waiting", report.waiting);
  field("allowance_s", report.allowance_s);
  field("deadline_s", report.deadline_s);
  field("times", report.times);
  field("identity", report.identity);
  field("fault", report.fault);
  field("nccl_path", report.nccl_path);
  field("nccl_load_error", report.nccl_load_error);
  field("nccl_warnings", report.nccl_warnings);
  field("checked_on_gpu", report.checked_on_gpu);
  field("results", report.results);
  field("deep", report.deep);
}

std::string to_text(const Report& report) { return encode(report).compact(); }

Report parse_report(std::string_view text) { return decode_text<Report>(text); }

std::string report_key(std::string_view trial, int rank) {
  return fmt::format("verify/{}/report/{}", trial, rank);
}

std::string halt_key(std::string_view trial, std::string_view fate) {
  return fmt::format("verify/{}/halt/{}", trial, fate);
}

}  // namespace gpulaunch::verifier
