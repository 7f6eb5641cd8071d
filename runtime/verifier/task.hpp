#pragma once

// What the agent asks of one verifier rank. It is the verifier's only argument, as JSON.

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/driver/nccl.hpp"

namespace gpulaunch {
class Fields;
}

namespace gpulaunch::verifier {

struct ElementType {
  std::string_view name;  // As nccl-tests spells it.
  nccl::DataType nccl_type;
  unsigned bytes;
  unsigned fraction_bits;
  unsigned largest_sum;
};

std::span<const ElementType> element_types();
/// Throws Failure for an unknown name.
const ElementType& element_type(std::string_view name);

enum class Collective { all_reduce, all_gather, reduce_scatter, broadcast, all_to_all, sendrecv };
std::span<const std::string_view> enum_names(Collective collective);
std::string_view name_of(Collective collective);

/// How many equal parts a collective's buffer has: one for each rank, or one in all.
uint64_t parts_of(Collective collective, uint64_t ranks);
/// The elements in each of those. As in nccl-tests, a rank's part is a multiple of 16 bytes.
uint64_t part_elements(Collective collective, uint64_t ranks, const ElementType& type,
                       uint64_t bytes);
/// Bus bandwidth over algorithm bandwidth, as nccl-tests defines it.
double bus_factor(Collective collective, uint64_t ranks);

/// Sizes chosen by the user, where the verifier otherwise chooses its own.
struct Sweep {
  std::vector<uint64_t> sizes;  // In bytes.
  std::vector<std::string> types;
  int iterations = 20;
  int warmup = 1;
  bool in_place_too = true;
  Collective collective = Collective::all_reduce;
};

/// The deep check, which takes the place of the all-reduce: of the rank's one GPU, or of the copies
/// between all of its GPUs.
enum class DeepTest { gpu, peer_copies };

/// Ranks that make one communicator. The first of them leads.
struct Group {
  int number = 0;
  std::string ranks;         // "0-3"
  std::optional<int> after;  // The group that must have finished before this one begins.
};

struct PlannedGpu {
  std::string uuid;
  std::string pci;
};

struct Task {
  std::string trial;  // Sets this run's keys in the store apart from every other's.
  std::string fate;   // The ranks that share this name all stop when one of them fails.
  int rank = 0;
  std::string host;
  std::vector<PlannedGpu> gpus;
  int ordinal = 0;            // Of the first of them.
  int sharers = 1;            // How many ranks use that GPU.
  std::vector<Group> groups;  // This rank's, in order.
  bool ids_only = false;
  bool time_nvml = false;
  bool judges_bandwidth = false;
  bool is_launch = false;  // A job waits for it.
  std::string nccl_path;   // Empty leaves the choice to the dynamic loader.
  std::optional<Sweep> sweep;
  std::optional<DeepTest> deep;
};

void describe(Fields& field, Sweep& sweep);
void describe(Fields& field, Group& group);
void describe(Fields& field, PlannedGpu& gpu);
void describe(Fields& field, Task& task);

std::string to_text(const Task& task);
Task parse_task(std::string_view text);

}  // namespace gpulaunch::verifier
