#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/base/descriptor.hpp"
#include "runtime/simulator/faults.hpp"
#include "runtime/simulator/nccl/protocol.hpp"
#include "runtime/simulator/nccl/ras.hpp"

namespace gpulaunch::nccl {

class NcclFailure : public Failure {
 public:
  NcclFailure(Result result, const std::string& warning) : Failure(warning), result_(result) {}
  [[nodiscard]] Result result() const { return result_; }

 private:
  Result result_;
};

/// intercept(), with its error thrown as NcclFailure.
simulator::Verdict admit(std::string_view call, const simulator::Subject& subject);
/// Writes where NCCL_DEBUG_FILE says, if NCCL_DEBUG asks for that level: "WARN" or "INFO".
void log_line(std::string_view level, const std::string& text);

/// A send or a receive.
struct Transfer {
  int peer = 0;
  char* data = nullptr;
  size_t bytes = 0;
};

/// One rank's end of a communicator, on the device of the calling thread's context.
struct CommHandle {
 public:
  CommHandle(const Ticket& ticket, int ranks, int rank);

  CommHandle(const CommHandle&) = delete;
  CommHandle& operator=(const CommHandle&) = delete;
  ~CommHandle();

  void all_reduce(const void* from, void* to, const Reduction& reduction);
  /// `reduction` counts the elements of one part.
  void reduce_scatter(const void* from, void* to, Reduction reduction);
  /// Every rank must take part. The faults of all the `calls` apply.
  void transfer(std::initializer_list<std::string_view> calls, const std::vector<Transfer>& sends,
                const std::vector<Transfer>& receives, size_t bus_bytes);
  [[nodiscard]] int size() const { return static_cast<int>(members_.size()); }
  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] simulator::Subject subject() const;

 private:
  void agree_on(const Reduction& reduction);
  void reduce(const void* from, void* to, const Reduction& reduction);
  void finish(const simulator::Verdict& verdict, void* result, size_t bytes, size_t element,
              double bus_bytes);
  void exchange(const void* request, size_t request_size, void* answer, size_t answer_size);
  void spin_until_answered() const;
  void make_shared_file();
  void refuse_duplicates() const;
  void log_routes() const;

  int rank_;
  Descriptor hub_;
  Descriptor work_;
  std::string shared_file_;
  std::vector<Member> members_;
};

}  // namespace gpulaunch::nccl
