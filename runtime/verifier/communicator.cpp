#include "runtime/verifier/communicator.hpp"

#include <algorithm>
#include <array>
#include <thread>

#include "runtime/verifier/calls.hpp"

namespace gpulaunch::verifier {
namespace {

bool is_point_to_point(Collective collective) {
  return collective == Collective::all_to_all || collective == Collective::sendrecv;
}

}  // namespace

Communicator::Communicator(const nccl::Api& nccl, Workspace& workspace, const nccl::UniqueId& id,
                           int place, int size)
    : nccl_(nccl),
      cuda_(workspace.api()),
      workspace_(workspace),
      place_(static_cast<unsigned>(place)),
      size_(static_cast<unsigned>(size)) {
  call(nccl_, nccl_.init_rank, &comm_, size, id, place);
  call(cuda_, cuda_.create_event, &started_, 0U);
  call(cuda_, cuda_.create_event, &ended_, 0U);
}

void Communicator::connect() {
  line_up();
  wait(Collective::all_reduce);
}

Communicator::Buffers Communicator::buffers_for(const Measurement& measurement) const {
  const Collective collective = measurement.collective;
  const ElementType& type = measurement.type;
  const uint64_t count = part_elements(collective, size_, type, measurement.bytes);
  Buffers buffers{collective, type, count, workspace_.input(), workspace_.output()};
  if (!measurement.in_place) return buffers;
  buffers.to = buffers.from;
  const uint64_t own_part = place_ * count * type.bytes;
  if (collective == Collective::all_gather) buffers.from += own_part;
  if (collective == Collective::reduce_scatter) buffers.to += own_part;
  return buffers;
}

Pattern Communicator::fill(const Buffers& buffers) {
  const ElementType& type = buffers.type;
  const uint64_t count = buffers.count;
  const Pattern summed{place_, size_, ++seed_, type.bytes, type.fraction_bits, type.largest_sum};
  // What is only moved is cut from one long pattern, so that no two parts are alike.
  const auto part = [&](uint64_t number) {
    return Pattern{0, 1, seed_, type.bytes, type.fraction_bits, type.largest_sum, number * count};
  };
  switch (buffers.collective) {
    case Collective::all_reduce:
      workspace_.fill(buffers.from, count, summed);
      return summed;
    case Collective::reduce_scatter: {
      workspace_.fill(buffers.from, count * size_, summed);
      Pattern own = summed;
      own.first = place_ * count;
      return own;
    }
    case Collective::all_to_all:
      for (uint64_t peer = 0; peer < size_; ++peer) {
        workspace_.fill(buffers.from + peer * count * type.bytes, count,
                        part(peer * size_ + place_));
      }
      return part(uint64_t{place_} * size_);
    default:
      workspace_.fill(buffers.from, count, part(place_));
      return part(buffers.collective == Collective::sendrecv ? (place_ + size_ - 1) % size_ : 0);
  }
}

Sample Communicator::measure(const Measurement& measurement) {
  const Collective collective = measurement.collective;
  workspace_.reserve(measurement.bytes);
  const Buffers buffers = buffers_for(measurement);
  const uint64_t elements = buffers.count * parts_of(collective, size_);
  const TimePoint filling = Clock::now();
  const Pattern expected = fill(buffers);
  const Duration fill_took = Clock::now() - filling;
  const auto check = [&] {
    const bool gets_part = collective == Collective::reduce_scatter;
    return workspace_.check(buffers.to, gets_part ? buffers.count : elements, expected);
  };

  // In place, each call sums the sums of the last, so only the first can be checked.
  const bool checked = !measurement.in_place || !is_point_to_point(collective);
  Tally tally;
  int warmup = measurement.warmup;
  if (measurement.in_place && checked) {
    enqueue(buffers, 1);
    wait(collective);
    tally = check();
    --warmup;
  }
  enqueue(buffers, warmup);
  // An all-reduce on the stream before the first event lines the ranks up.
  if (warmup <= 0 || collective != Collective::all_reduce) line_up();
  call(cuda_, cuda_.record_event, started_, workspace_.stream());
  const TimePoint calling = Clock::now();
  enqueue(buffers, measurement.iterations);
  const Duration enqueue_took = Clock::now() - calling;
  call(cuda_, cuda_.record_event, ended_, workspace_.stream());
  wait(collective);
  const TimePoint checking = Clock::now();
  if (!measurement.in_place) tally = check();

  float elapsed_ms = 0;
  call(cuda_, cuda_.elapsed_ms, &elapsed_ms, started_, ended_);
  // The warm-up is charged as a timed call: in it NCCL connects any algorithm not used before.
  const Duration call_took =
      std::max(enqueue_took, from_seconds(elapsed_ms / 1e3)) / measurement.iterations;
  recurring_cost_ = fill_took + call_took * (measurement.warmup + measurement.iterations) +
                    (Clock::now() - checking);
  return {.type = std::string(buffers.type.name),
          .bytes = elements * buffers.type.bytes,
          .in_place = measurement.in_place,
          .call_s = elapsed_ms / 1e3 / measurement.iterations,
          .wrong = tally.wrong,
          .first_wrong = tally.wrong > 0 ? tally.first_wrong : 0,
          .collective = collective,
          .count = buffers.count,
          .checked = checked};
}

void Communicator::destroy() { call(nccl_, nccl_.destroy, comm_); }

void Communicator::line_up() {
  // The timed calls overwrite its result.
  enqueue_one(
      {Collective::all_reduce, element_type("float"), 1, workspace_.input(), workspace_.output()});
}

void Communicator::enqueue(const Buffers& buffers, int calls) {
  for (int done = 0; done < calls; ++done) enqueue_one(buffers);
}

void Communicator::enqueue_one(const Buffers& buffers) {
  const auto* from = reinterpret_cast<const char*>(buffers.from);
  auto* to = reinterpret_cast<char*>(buffers.to);
  const uint64_t count = buffers.count;
  const nccl::DataType type = buffers.type.nccl_type;
  const auto start = [&](const auto& symbol, auto... arguments) {
    call(nccl_, symbol, arguments..., comm_, workspace_.stream());
  };
  const auto swap_with = [&](unsigned target, unsigned source, uint64_t offset) {
    start(nccl_.send, from + offset, count, type, static_cast<int>(target));
    start(nccl_.receive, to + offset, count, type, static_cast<int>(source));
  };
  switch (buffers.collective) {
    case Collective::all_reduce:
      return start(nccl_.all_reduce, from, to, count, type, nccl::Operation::sum);
    case Collective::all_gather:
      return start(nccl_.all_gather, from, to, count, type);
    case Collective::reduce_scatter:
      return start(nccl_.reduce_scatter, from, to, count, type, nccl::Operation::sum);
    case Collective::broadcast:
      return start(nccl_.broadcast, from, to, count, type, 0);
    case Collective::all_to_all:
      call(nccl_, nccl_.start_group);
      for (unsigned peer = 0; peer < size_; ++peer) {
        swap_with(peer, peer, peer * count * buffers.type.bytes);
      }
      return call(nccl_, nccl_.end_group);
    case Collective::sendrecv:
      call(nccl_, nccl_.start_group);
      swap_with((place_ + 1) % size_, (place_ + size_ - 1) % size_, 0);
      return call(nccl_, nccl_.end_group);
  }
}

void Communicator::wait(Collective collective) {
  static constexpr std::array calls{"ncclAllReduce", "ncclAllGather", "ncclReduceScatter",
                                    "ncclBroadcast", "ncclGroupEnd",  "ncclGroupEnd"};
  // A network error leaves the kernel spinning, and shows only through NCCL's own query.
  while (true) {
    const cuda::Result state = cuda_.query_stream(workspace_.stream());
    nccl::Result error = nccl::Result::success;
    if (nccl_.async_error) call(nccl_, nccl_.async_error, comm_, &error);
    if (error != nccl::Result::success && error != nccl::Result::in_progress) {
      throw CallFailure({calls.at(static_cast<size_t>(collective)), static_cast<int>(error),
                         error_text(nccl_, error)});
    }
    if (state == cuda::Result::success) return;
    if (state != cuda::Result::not_ready) {
      throw CallFailure({"cuStreamQuery", static_cast<int>(state), error_text(cuda_, state)});
    }
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
}

}  // namespace gpulaunch::verifier
