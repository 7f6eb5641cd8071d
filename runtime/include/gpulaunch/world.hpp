#pragma once

// The ranks of one job, and small exchanges among them. C++17; needs neither CUDA nor MPI.

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace gpulaunch {

/// What every call of this library throws. Its message is fit to show to a user.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A wait ended because other ranks did not take part.
class MissingRanks : public Error {
 public:
  MissingRanks(const std::string& message, std::vector<int> ranks, bool timed_out)
      : Error(message), ranks_(std::move(ranks)), timed_out_(timed_out) {}

  /// Ascending. Empty where the transport cannot tell, as with MPI.
  [[nodiscard]] const std::vector<int>& ranks() const { return ranks_; }
  /// False if they had exited, so that there was no point in waiting.
  [[nodiscard]] bool timed_out() const { return timed_out_; }

 private:
  std::vector<int> ranks_;
  bool timed_out_;
};

class Transport;

/// One rank's view of its job. Keys and values are bytes, of at most 64 MiB together.
/// One thread may use it at a time. Every rank must make the same collective calls in the same
/// order, and once one has failed, all later ones fail in the same way.
class World {
 public:
  using Timeout = std::chrono::milliseconds;
  /// Gives every rank's value, by rank.
  using AllGather = std::function<std::vector<std::string>(const std::string&, Timeout)>;

  /// The job that gpulaunch started this process in. A program started alone is a world of one.
  /// One of several tasks of another launcher is an Error: they would never meet.
  static World join();
  /// A world over someone else's all-gather; gpulaunch/mpi.hpp makes one of an MPI_Comm. It has no
  /// server, so what a rank sets reaches the others with the next collective call.
  static World over(int rank, int size, int local_rank, AllGather all_gather);

  World(World&& other) noexcept;
  World& operator=(World&& other) noexcept;
  World(const World&) = delete;
  World& operator=(const World&) = delete;
  ~World();

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }
  /// This rank's place among those of its node.
  [[nodiscard]] int local_rank() const { return local_rank_; }
  /// The CUDA ordinal of the GPU that gpulaunch gave this rank, if it gave one.
  [[nodiscard]] std::optional<int> device() const { return device_; }
  /// That GPU's UUID, as nvidia-smi spells it. Empty if there is none.
  [[nodiscard]] const std::string& gpu_uuid() const { return gpu_uuid_; }

  /// How long each later call waits for other ranks. It starts at 30 minutes.
  void set_timeout(Timeout timeout) { timeout_ = timeout; }
  [[nodiscard]] Timeout timeout() const { return timeout_; }

  /// Adds or replaces a value, for every rank to read.
  void set(std::string_view key, std::string_view value);
  /// Waits until some rank has set the key.
  std::string get(std::string_view key);

  /// Collective: returns once every rank has called it.
  void barrier();
  /// Collective: every rank's value, by rank.
  std::vector<std::string> all_gather(std::string_view value);
  /// Collective: the value that `root` passed.
  std::string broadcast(std::string_view value, int root = 0);

 private:
  World(int rank, int size, int local_rank, std::unique_ptr<Transport> transport);

  int rank_;
  int size_;
  int local_rank_;
  std::optional<int> device_;
  std::string gpu_uuid_;
  Timeout timeout_ = std::chrono::minutes(30);
  std::unique_ptr<Transport> transport_;
};

}  // namespace gpulaunch
