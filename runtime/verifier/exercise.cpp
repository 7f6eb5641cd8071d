#include "runtime/verifier/exercise.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "runtime/verifier/calls.hpp"
#include "runtime/verifier/communicator.hpp"
#include "runtime/verifier/sizing.hpp"

namespace gpulaunch::verifier {
namespace {

// Slower than any link that works: gigabit Ethernet gives about 60 MB/s here.
constexpr double slowest_bytes_per_s = 30e6;

/// The leader answers only once all are ready, so that none is timed while it waits for another.
nccl::UniqueId share_id(const nccl::Api& nccl, GroupExchange& exchange, Progress& progress) {
  exchange.submit("id", "");
  nccl::UniqueId id{};
  if (exchange.place() == 0) {
    progress.begin(Step::unique_id);
    call(nccl, nccl.unique_id, &id);
  }
  const auto own = [&](const auto&) { return std::string(id.bytes.data(), id.bytes.size()); };
  exchange.decide("id", own).copy(id.bytes.data(), id.bytes.size());
  return id;
}

void take_sample(Communicator& communicator, Progress& progress, const Measurement& measurement,
                 double allowance_s = 0) {
  const bool is_all_reduce = measurement.collective == Collective::all_reduce;
  progress.begin(is_all_reduce ? Step::all_reduce : Step::collective, allowance_s);
  const Sample sample = communicator.measure(measurement);
  progress.note([&](Report& report) { report.results.back().samples.push_back(sample); });
}

uint64_t agree_on_limit(GroupExchange& exchange, uint64_t own_limit) {
  exchange.submit("limit", std::to_string(own_limit));
  return std::stoull(exchange.decide("limit", [](const std::vector<std::string>& limits) {
    uint64_t least = largest_bytes;
    for (const std::string& limit : limits) least = std::min<uint64_t>(least, std::stoull(limit));
    return std::to_string(least);
  }));
}

/// Each rank's clock would choose differently, so the leader's decides.
void grow_sizes(Communicator& communicator, GroupExchange& exchange, Progress& progress,
                SizingState state) {
  const ElementType& type = element_type("float");
  for (uint64_t bytes = latency_bytes; bytes != 0;) {
    const int iterations = bytes == latency_bytes ? 5 : 2;
    const double call_s = static_cast<double>(bytes) / slowest_bytes_per_s;
    take_sample(communicator, progress, {.type = type, .bytes = bytes, .iterations = iterations},
                bytes == state.least_bytes ? call_s * (iterations + 1) : 0);
    state.last_bytes = bytes;
    state.last_took = communicator.recurring_cost();
    state.spent += state.last_took;
    const uint64_t next = next_size(state).value_or(0);
    bytes = std::stoull(exchange.announce(fmt::format("after-{}", bytes), std::to_string(next)));
  }
}

void run_sweep(Communicator& communicator, Progress& progress, const Sweep& sweep, int ranks) {
  constexpr double longest_latency_s = 0.02;
  for (const std::string& name : sweep.types) {
    const ElementType& type = element_type(name);
    for (const uint64_t bytes : sweep.sizes) {
      if (part_elements(sweep.collective, ranks, type, bytes) == 0) continue;
      const double call_s = longest_latency_s + static_cast<double>(bytes) / slowest_bytes_per_s;
      for (const bool in_place : {false, true}) {
        if (in_place && !sweep.in_place_too) continue;
        take_sample(communicator, progress,
                    {type, bytes, in_place, sweep.warmup, sweep.iterations, sweep.collective},
                    call_s * (sweep.warmup + sweep.iterations));
      }
    }
  }
}

}  // namespace

void exercise_group(const nccl::Api& nccl, Workspace& workspace, GroupExchange& exchange,
                    Progress& progress, const Exercise& exercise) {
  exchange.wait_for_turn();
  const nccl::UniqueId id = share_id(nccl, exchange, progress);
  progress.begin(Step::comm_init);
  Communicator communicator(nccl, workspace, id, exchange.place(), exchange.size());
  progress.begin(Step::connect);
  communicator.connect();

  if (const std::optional<Sweep>& sweep = exercise.sweep) {
    progress.begin(Step::all_reduce);
    workspace.reserve(*std::max_element(sweep->sizes.begin(), sweep->sizes.end()));
    run_sweep(communicator, progress, *sweep, exchange.size());
  } else {
    const uint64_t limit = size_limit(workspace.free_bytes(), exercise.sharers);
    grow_sizes(communicator, exchange, progress,
               {.limit_bytes = agree_on_limit(exchange, limit),
                .least_bytes = exercise.least_bytes,
                .budget = exercise.is_launch ? launch_budget : preflight_budget});
  }
  progress.finish_group();
  exchange.barrier();
  if (exercise.is_last) return;
  progress.begin(Step::all_reduce);
  communicator.destroy();
}

}  // namespace gpulaunch::verifier
