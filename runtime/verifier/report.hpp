#pragma once

// What one verifier rank has seen so far. It states facts: the agent does the judging.

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/machine/deep_result.hpp"
#include "runtime/verifier/task.hpp"

namespace gpulaunch::verifier {

/// In the order in which they are taken.
enum class Step {
  start,
  load_driver,
  nvml,
  cu_init,
  load_nccl,
  context,
  first_kernel,
  unique_id,
  comm_init,
  connect,
  all_reduce,
  collective,  // Any other.
  arithmetic_test,
  host_copies,
  memory_test,
  peer_copies,
};
/// These are also the names that users see.
std::span<const std::string_view> enum_names(Step step);

enum class State {
  running,
  done,
  failed,     // See `fault`.
  halted,     // From outside, or because of another rank.
  timed_out,  // Set by the agent, which keeps the deadlines.
  crashed,    // Set by the agent, for a rank that ended without saying why.
};
std::span<const std::string_view> enum_names(State state);

struct Timing {
  Step step = Step::start;
  double wall_s = 0;
  double user_s = 0;
  double system_s = 0;
};

/// Who a rank really is, as CUDA tells it.
struct Identity {
  int rank = 0;
  std::string host;
  std::string nccl_host_id;      // Ranks that share a GPU on purpose each have their own.
  std::vector<PlannedGpu> gpus;  // With no UUID before CUDA 9.2.
  bool as_planned = false;
  std::string nccl_version;  // Empty if NCCL was not loaded.
};

struct Fault {
  std::string call;
  int code = 0;
  std::string message;
};

/// One size, timed and checked.
struct Sample {
  std::string type;
  uint64_t bytes = 0;
  bool in_place = false;
  double call_s = 0;
  uint64_t wrong = 0;  // Elements.
  uint64_t first_wrong = 0;
  Collective collective = Collective::all_reduce;
  uint64_t count = 0;   // The elements of one part.
  bool checked = true;  // Not where sends and receives in place overwrite each other.
};

struct GroupResult {
  int group = 0;
  bool finished = false;
  std::vector<Sample> samples;
  std::vector<std::string> transports;  // As NCCL's log names them: "P2P", "SHM", "NET/IB".
};

struct Report {
  int rank = 0;
  std::string host;
  State state = State::running;
  Step step = Step::start;
  bool waiting = false;    // For other ranks, in the store. So this rank holds nobody up.
  double allowance_s = 0;  // What a long sweep needs on top of the usual deadline.
  double deadline_s = 0;   // For timed_out: the time that was allowed.
  std::vector<Timing> times;
  std::optional<Identity> identity;
  std::optional<Fault> fault;
  std::string nccl_path;
  std::string nccl_load_error;
  std::vector<std::string> nccl_warnings;
  bool checked_on_gpu = false;
  std::vector<GroupResult> results;
  std::vector<DeepResult> deep;  // As the task's GPUs, by whose places they number their peers.
};

void describe(Fields& field, Timing& timing);
void describe(Fields& field, Identity& identity);
void describe(Fields& field, Fault& fault);
void describe(Fields& field, Sample& sample);
void describe(Fields& field, GroupResult& result);
void describe(Fields& field, Report& report);

std::string to_text(const Report& report);
Report parse_report(std::string_view text);

/// Where in the store a rank keeps its latest report.
std::string report_key(std::string_view trial, int rank);
/// Setting this key stops every rank of that fate.
std::string halt_key(std::string_view trial, std::string_view fate);

}  // namespace gpulaunch::verifier
