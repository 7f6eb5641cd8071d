#include "launcher/system/leases/leases.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <thread>

#include "launcher/system/leases/socket_names.hpp"
#include "launcher/system/process/accounts.hpp"
#include "runtime/base/duration.hpp"
#include "runtime/base/error.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {
namespace {

using namespace std::chrono_literals;

/// Jobs that share a GPU each hold a slot, so that it stays busy until the last has gone.
constexpr int slots_per_gpu = 16;
constexpr int most_checks = 4;
constexpr std::string_view name_prefix = "gpulaunch/";
/// Every release writes and reads Lease::jobs_per_gpu so: after this, ahead of the command.
constexpr std::string_view sharing_prefix = "queue --jobs-per-gpu ";

/// Different builds share a machine, and must agree on it.
std::string name_for(std::string_view key) {
  return fmt::format("{}{:016x}", name_prefix, stable_hash(key));
}

/// A second socket's name says who holds a slot, even while the holder is stopped.
std::string holder_name(const std::string& slot, const Lease& lease) {
  const std::string sharing =
      lease.jobs_per_gpu > 1 ? fmt::format("{}{} ", sharing_prefix, lease.jobs_per_gpu) : "";
  return fmt::format("{} {} {} {} {}{}", slot, lease.pid, ::getuid(), lease.ranks, sharing,
                     printable(lease.command));
}

/// Anyone can bind any name, so this is trusted only with what its writer could do anyway.
Lease read_holder(const std::string& uuid, const std::string& slot,
                  const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    const std::vector<std::string_view> words = split(name, ' ');
    if (words.size() < 4 || words[0] != slot) continue;
    const auto uid = parse_integer<uid_t>(words[2]);
    const std::string command = join({words.begin() + 4, words.end()}, " ");
    const auto jobs = command.starts_with(sharing_prefix) ? parse_integer<int>(words[6]) : 1;
    return {.uuid = uuid,
            .pid = std::max(parse_integer<int>(words[1]).value_or(0), 0),
            .user = uid ? user_name(*uid) : "",
            .ranks = std::string(words[3]),
            .command = command,
            .jobs_per_gpu = jobs.value_or(1)};
  }
  return {.uuid = uuid};
}

}  // namespace

std::string port_name(int port) { return fmt::format("port {}", port); }

Leases::Leases(const Environment& env) {
  const auto value = [&](std::string_view name) { return lookup(env, name).value_or(""); };
  scope_ = value("GPULAUNCH_LEASE_SCOPE") + '\n' + value("GPULAUNCH_SIMULATE");
  enclosing_rank_ = value("TORCHELASTIC_RUN_ID") + '\n' + value("GPULAUNCH_RANK");
  enclosing_gpus_ = value("GPULAUNCH_GPU_UUID");
  if (env.contains("CUDA_VISIBLE_DEVICES") || env.contains("SLURM_JOB_GPUS") ||
      env.contains("SLURM_STEP_GPUS")) {
    grant_ = value("SLURM_JOB_ID") + value("PBS_JOBID") + value("LSB_JOBID") + value("FLUX_JOB_ID");
  }
}

std::vector<std::string> Leases::slot_names(const std::string& uuid, std::string_view within,
                                            int slots) const {
  const std::string stem = name_for(fmt::format("{}\n{}\n{}", scope_, within, uuid));
  std::vector<std::string> names(static_cast<size_t>(slots));
  for (int slot = 0; std::string & name : names) name = fmt::format("{}/{}", stem, slot++);
  return names;
}

/// A GPU that belongs to an enclosing rank, or to a scheduler's job, is leased afresh within that.
std::string_view Leases::owner_of(const std::string& uuid) const {
  return contains(enclosing_gpus_, uuid) ? enclosing_rank_ : grant_;
}

std::string Leases::identity_of(const std::string& uuid) const {
  return slot_names(uuid, owner_of(uuid), 1).front();
}

bool Leases::yields_to_waiters(const std::string& uuid) const {
  return enclosing_gpus_.empty() || contains(enclosing_gpus_, uuid);
}

std::vector<Lease> Leases::held_by_others(const std::vector<std::string>& uuids) const {
  const NameFinder finder;
  std::vector<Lease> leases;
  std::vector<std::string> names;
  for (const std::string& uuid : uuids) {
    for (const std::string& slot : slot_names(uuid, owner_of(uuid), slots_per_gpu)) {
      if (std::ranges::count(held_names_, slot) > 0 || !finder.is_bound(slot)) continue;
      if (leases.empty()) names = list_bound_names(name_prefix);
      leases.push_back(read_holder(uuid, slot, names));
    }
  }
  return leases;
}

Descriptor Leases::lock() const {
  // Choosing takes a millisecond, so a longer holder is stopped or means harm.
  const TimePoint deadline = Clock::now() + 2s;
  try {
    for (; Clock::now() < deadline; std::this_thread::sleep_for(1ms)) {
      if (Descriptor socket = bind_name(name_for(scope_) + "/lock")) return socket;
    }
  } catch (const Failure&) {
    return {};  // `take` meets the same failure, and reports it.
  }
  return {};
}

Descriptor Leases::mark_check() const {
  try {
    for (const std::string& name : slot_names("check", "", most_checks)) {
      if (Descriptor socket = bind_name(name)) return socket;
    }
  } catch (const Failure&) {
    return {};  // `take` meets the same failure, and reports it.
  }
  return {};
}

bool Leases::is_check_running() const {
  const NameFinder finder;
  return std::ranges::any_of(slot_names("check", "", most_checks),
                             [&](const std::string& name) { return finder.is_bound(name); });
}

bool Leases::hold_slot(const Lease& lease, std::string_view within, int slots) {
  for (const std::string& name : slot_names(lease.uuid, within, slots)) {
    Descriptor socket = bind_name(name);
    if (!socket) continue;
    held_names_.push_back(name);
    sockets_.push_back(std::move(socket));
    sockets_.push_back(bind_name(holder_name(name, lease)));
    return true;
  }
  return false;
}

bool Leases::holds(const std::string& uuid) const {
  if (held_names_.empty()) return false;
  const std::vector<std::string> slots = slot_names(uuid, owner_of(uuid), slots_per_gpu);
  return std::ranges::find_first_of(held_names_, slots) != held_names_.end();
}

bool Leases::take_port(int port, const Lease& holder) {
  Lease lease = holder;
  lease.uuid = port_name(port);
  // Without leases, the job has been told so.
  return note_ || std::ranges::count(held_names_, slot_names(lease.uuid, "", 1).front()) > 0 ||
         hold_slot(lease, "", 1);
}

std::optional<Lease> Leases::port_holder(int port) const {
  const std::string slot = slot_names(port_name(port), "", 1).front();
  if (std::ranges::count(held_names_, slot) > 0 || !NameFinder().is_bound(slot))
    return std::nullopt;
  return read_holder("", slot, list_bound_names(name_prefix));
}

bool Leases::take(const std::vector<Lease>& wanted, bool share) {
  sockets_.clear();
  held_names_.clear();
  try {
    for (const Lease& lease : wanted) {
      const bool bound = hold_slot(lease, owner_of(lease.uuid), share ? slots_per_gpu : 1);
      // So that jobs outside the scheduler keep off it too.
      if (!grant_.empty()) hold_slot(lease, "", slots_per_gpu);
      if (!share && (!bound || !held_by_others({lease.uuid}).empty())) {
        sockets_.clear();
        held_names_.clear();
        return false;
      }
    }
  } catch (const Failure& failure) {
    note_ = Finding{.id = "leases-unavailable",
                    .severity = Severity::note,
                    .summary = "this job's GPUs are not leased, so another job may take them too",
                    .evidence = {failure.what()},
                    .fix = "give jobs that run at the same time different --gpu-ids",
                    .gpus = std::vector<std::string>{}};
    for (const Lease& lease : wanted) note_->gpus->push_back(lease.uuid);
  }
  return true;
}

}  // namespace gpulaunch
