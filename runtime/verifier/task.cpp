#include "runtime/verifier/task.hpp"

#include <array>

#include "runtime/base/error.hpp"
#include "runtime/json/codec.hpp"

namespace gpulaunch::verifier {

std::span<const ElementType> element_types() {
  using enum nccl::DataType;
  static constexpr auto types = std::to_array<ElementType>({
      {"int8", int8, 1, 0, 127},
      {"uint8", uint8, 1, 0, 255},
      {"int32", int32, 4, 0, 1U << 30},
      {"uint32", uint32, 4, 0, 1U << 31},
      {"int64", int64, 8, 0, 1U << 31},
      {"uint64", uint64, 8, 0, 1U << 31},
      {"half", float16, 2, 10, 2047},
      {"float", float32, 4, 23, (1U << 24) - 1},
      {"double", float64, 8, 52, 1U << 31},
      {"bfloat16", bfloat16, 2, 7, 255},
  });
  return types;
}

const ElementType& element_type(std::string_view name) {
  for (const ElementType& type : element_types()) {
    if (type.name == name) return type;
  }
  throw Failure("there is no data type named " + std::string(name));
}

std::span<const std::string_view> enum_names(Collective /*collective*/) {
  static constexpr auto names = std::to_array<std::string_view>(
      {"all-reduce", "all-gather", "reduce-scatter", "broadcast", "all-to-all", "sendrecv"});
  return names;
}

std::string_view name_of(Collective collective) {
  return enum_names(collective)[static_cast<size_t>(collective)];
}

namespace {

bool is_split(Collective collective) {
  using enum Collective;
  return collective == all_gather || collective == reduce_scatter || collective == all_to_all;
}

}  // namespace

uint64_t parts_of(Collective collective, uint64_t ranks) {
  return is_split(collective) ? ranks : 1;
}

uint64_t part_elements(Collective collective, uint64_t ranks, const ElementType& type,
                       uint64_t bytes) {
  return (is_split(collective) ? bytes / ranks / 16 * 16 : bytes) / type.bytes;
}

double bus_factor(Collective collective, uint64_t ranks) {
  const double others = static_cast<double>(ranks - 1) / static_cast<double>(ranks);
  if (collective == Collective::all_reduce) return 2 * others;
  return is_split(collective) ? others : 1;
}

void describe(Fields& field, Sweep& sweep) {
  field("sizes", sweep.sizes);
  field("types", sweep.types);
  field("iterations", sweep.iterations);
  field("warmup", sweep.warmup);
  field("in_place_too", sweep.in_place_too);
  field("collective", sweep.collective);
}

void describe(Fields& field, Group& group) {
  field("number", group.number);
  field("ranks", group.ranks);
  field("after", group.after);
}

void describe(Fields& field, PlannedGpu& gpu) {
  field("uuid", gpu.uuid);
  field("pci", gpu.pci);
}

void describe(Fields& field, Task& task) {
  field("trial", task.trial);
  field("fate", task.fate);
  field("rank", task.rank);
  field("host", task.host);
  field("gpus", task.gpus);
  field("ordinal", task.ordinal);
  field("sharers", task.sharers);
  field("groups", task.groups);
  field("ids_only", task.ids_only);
  field("time_nvml", task.time_nvml);
  field("judges_bandwidth", task.judges_bandwidth);
  field("is_launch", task.is_launch);
  field("nccl_path", task.nccl_path);
  field("sweep", task.sweep);
  field("deep", task.deep);
}

std::string to_text(const Task& task) { return encode(task).compact(); }

Task parse_task(std::string_view text) { return decode_text<Task>(text); }

}  // namespace gpulaunch::verifier
