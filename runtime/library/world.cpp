#include "gpulaunch/world.hpp"

#include <cstdlib>

#include "runtime/library/transport.hpp"
#include "runtime/wire/store_protocol.hpp"

namespace gpulaunch {
namespace {

std::string variable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing here sets any.
  return value == nullptr ? "" : value;
}

std::optional<int> number_in(const char* name) {
  try {
    return static_cast<int>(wire::number_at({variable(name)}, 0));
  } catch (const wire::Malformed&) {
    return std::nullopt;
  }
}

int required_number(const char* name) {
  if (const auto number = number_in(name)) return *number;
  throw Error(std::string("cannot join the job: ") + name + " is \"" + variable(name) +
              "\", not the number that gpulaunch set");
}

// Each task would compute alone and look successful, which is worse than stopping.
void reject_foreign_job() {
  if (const int size = number_in("GPULAUNCH_WORLD_SIZE").value_or(0); size > 0) {
    if (size == 1) return;
    throw Error(std::string("cannot join the job: ") + wire::store_variable +
                " did not reach this process; pass it on with the other GPULAUNCH_* variables");
  }
  const bool slurm_shell = !variable("SLURM_PTY_PORT").empty();
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE",
                           "FLUX_JOB_SIZE", "SLURM_STEP_NUM_TASKS", "LOCAL_WORLD_SIZE"}) {
    if (number_in(name).value_or(1) <= 1) continue;
    if (slurm_shell && std::string_view(name).starts_with("SLURM")) continue;
    throw Error(std::string("cannot join the job: ") + name + '=' + variable(name) +
                " says that another launcher started this process. Put gpulaunch before the "
                "program, as in `mpirun -n 4 gpulaunch PROGRAM`, or use world_from_mpi()");
  }
}

void require_fit(size_t bytes) {
  if (bytes <= wire::largest_value_bytes) return;
  throw Error("cannot send " + std::to_string(bytes) + " bytes: the store takes at most 64 MiB");
}

void require_rank(int rank, int size) {
  if (rank >= 0 && rank < size) return;
  throw Error("there is no rank " + std::to_string(rank) + " in a world of " +
              std::to_string(size));
}

}  // namespace

World World::join() {
  const std::string address = variable(wire::store_variable);
  if (address.empty()) {
    reject_foreign_job();
    return over(0, 1, 0, [](const std::string& value, Timeout) { return std::vector{value}; });
  }
  const int rank = required_number("GPULAUNCH_RANK");
  const int size = required_number("GPULAUNCH_WORLD_SIZE");
  return {rank, size, number_in("GPULAUNCH_LOCAL_RANK").value_or(rank),
          make_socket_transport(address, rank, size)};
}

World World::over(int rank, int size, int local_rank, AllGather all_gather) {
  return {rank, size, local_rank, make_gather_transport(std::move(all_gather), size)};
}

World::World(int rank, int size, int local_rank, std::unique_ptr<Transport> transport)
    : rank_(rank),
      size_(size),
      local_rank_(local_rank),
      device_(number_in("GPULAUNCH_DEVICE")),
      transport_(std::move(transport)) {
  require_rank(rank, size);
  const std::string uuids = variable("GPULAUNCH_GPU_UUID");
  gpu_uuid_ = uuids.substr(0, uuids.find(','));
}

World::World(World&&) noexcept = default;
World& World::operator=(World&&) noexcept = default;
World::~World() = default;

void World::set(std::string_view key, std::string_view value) {
  require_fit(key.size() + value.size());
  transport_->set(key, value, timeout_);
}

std::string World::get(std::string_view key) {
  require_fit(key.size());
  return transport_->get(key, timeout_);
}

void World::barrier() { transport_->gather("barrier", "", timeout_); }

std::vector<std::string> World::all_gather(std::string_view value) {
  require_fit(value.size());
  return transport_->gather("all_gather", value, timeout_);
}

std::string World::broadcast(std::string_view value, int root) {
  require_rank(root, size_);
  if (rank_ != root) value = {};
  require_fit(value.size());
  const std::string call = "broadcast from rank " + std::to_string(root);
  return std::move(transport_->gather(call, value, timeout_)[static_cast<size_t>(root)]);
}

}  // namespace gpulaunch
