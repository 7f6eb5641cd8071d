#pragma once

// A lease is an abstract unix socket, bound to a name that holds the GPU's UUID. The kernel gives a
// name to one socket at a time and frees it with the last descriptor, so a lease needs no daemon
// and no file, works between users, and ends however its job ends. Nobody listens on these sockets.

#include <optional>
#include <string>
#include <vector>

#include "launcher/model/finding.hpp"
#include "launcher/model/lease.hpp"
#include "runtime/base/descriptor.hpp"
#include "runtime/base/environment.hpp"

namespace gpulaunch {

/// What a port is leased and waited for by, as a GPU is by its UUID.
std::string port_name(int port);

/// The leases that one job can see, and those that it holds.
class Leases {
 public:
  /// Jobs see each other if they agree on GPULAUNCH_LEASE_SCOPE and on being simulated.
  explicit Leases(const Environment& env);

  /// Other jobs' leases on these GPUs and MIG slices. Reserves nothing.
  [[nodiscard]] std::vector<Lease> held_by_others(const std::vector<std::string>& uuids) const;

  /// Keeps other jobs from choosing GPUs until the result is dropped, so that two jobs do not each
  /// take a part of what both want. After a short wait it gives up: `take` is safe without it.
  [[nodiscard]] Descriptor lock() const;

  /// Takes all of `wanted`, in place of what it held, until it is dropped or the process ends. If
  /// another job holds one, takes none and returns false; with `share`, that one is held beside it.
  /// The `user` of a wanted lease is not read.
  bool take(const std::vector<Lease>& wanted, bool share);
  [[nodiscard]] bool holds(const std::string& uuid) const;

  /// Holds a TCP port's number beside the GPUs, until the next `take`. False if another job does.
  bool take_port(int port, const Lease& holder);
  [[nodiscard]] std::optional<Lease> port_holder(int port) const;

  /// Tells jobs, until the result is dropped, that a check of the node is using GPUs for a moment.
  [[nodiscard]] Descriptor mark_check() const;
  [[nodiscard]] bool is_check_running() const;

  /// Equal for the jobs that compete for this GPU.
  [[nodiscard]] std::string identity_of(const std::string& uuid) const;
  /// False for another GPU than the enclosing rank's: a waiter may be waiting for that rank's job.
  [[nodiscard]] bool yields_to_waiters(const std::string& uuid) const;

  /// Says that leases do not work here, if they do not. `take` then succeeds without them.
  [[nodiscard]] const std::optional<Finding>& note() const { return note_; }

 private:
  [[nodiscard]] std::vector<std::string> slot_names(const std::string& uuid,
                                                    std::string_view within, int slots) const;
  [[nodiscard]] std::string_view owner_of(const std::string& uuid) const;
  bool hold_slot(const Lease& lease, std::string_view within, int slots);

  std::string scope_;
  std::string grant_;           // The scheduler's job, if it has granted GPUs.
  std::string enclosing_rank_;  // Inside a rank of another job: which, and its GPUs.
  std::string enclosing_gpus_;
  std::vector<std::string> held_names_;
  std::vector<Descriptor> sockets_;
  std::optional<Finding> note_;
};

}  // namespace gpulaunch
