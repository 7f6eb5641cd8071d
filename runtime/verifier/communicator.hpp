#pragma once

#include <cstdint>

#include "runtime/base/duration.hpp"
#include "runtime/driver/nccl.hpp"
#include "runtime/verifier/report.hpp"
#include "runtime/verifier/workspace.hpp"

namespace gpulaunch::verifier {

struct Measurement {
  const ElementType& type;
  uint64_t bytes = 0;  // Rounded down to whole elements.
  bool in_place = false;
  int warmup = 1;
  int iterations = 1;
  Collective collective = Collective::all_reduce;
};

/// One NCCL communicator, and collectives on it that are timed and checked. Throws CallFailure.
class Communicator {
 public:
  /// Calls ncclCommInitRank, as member `place` of `size`.
  Communicator(const nccl::Api& nccl, Workspace& workspace, const nccl::UniqueId& id, int place,
               int size);

  /// The first collective, in which NCCL connects the ranks.
  void connect();
  Sample measure(const Measurement& measurement);
  /// What the last measurement would take if it were repeated.
  [[nodiscard]] Duration recurring_cost() const { return recurring_cost_; }
  /// Takes up to half a second, so it is worth it only before another communicator is made.
  void destroy();

 private:
  /// The arguments of one call.
  struct Buffers {
    Collective collective;
    const ElementType& type;
    uint64_t count;  // Of one part.
    cuda::Pointer from;
    cuda::Pointer to;
  };
  [[nodiscard]] Buffers buffers_for(const Measurement& measurement) const;
  /// Fills what this rank sends, and gives the pattern that it should receive.
  Pattern fill(const Buffers& buffers);
  void enqueue(const Buffers& buffers, int calls);
  void enqueue_one(const Buffers& buffers);
  void line_up();
  void wait(Collective collective);

  const nccl::Api& nccl_;
  const cuda::Api& cuda_;
  Workspace& workspace_;
  unsigned place_;
  unsigned size_;
  unsigned seed_ = 1;
  Duration recurring_cost_{};
  nccl::Comm comm_ = nullptr;
  cuda::Event started_ = nullptr;
  cuda::Event ended_ = nullptr;
};

}  // namespace gpulaunch::verifier
