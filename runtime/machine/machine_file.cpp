#include "runtime/machine/machine_file.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <array>

#include "runtime/base/error.hpp"
#include "runtime/base/files.hpp"
#include "runtime/base/text.hpp"
#include "runtime/json/codec.hpp"
#include "runtime/machine/machine_file_rules.hpp"

namespace gpulaunch {
namespace {

constexpr int64_t format = 1;

void check_format(const Json& json) {
  expect_json<Json::Object>(json, "", "an object in { }");
  const Json* stated = json.find("format");
  if (stated == nullptr) throw Failure(R"(format is missing: a machine file has "format": 1)");
  const int64_t number = expect_json<int64_t>(*stated, "format", "the number 1");
  if (number > format) {
    throw Failure(fmt::format("format is {}, from a newer gpulaunch; this one reads format {}",
                              number, format));
  }
  if (number != format) reject_json(*stated, "format", "1");
  if (json.find("gpus") == nullptr && json.find("nvml_fault") == nullptr) {
    throw Failure(R"(gpus is missing: a machine with none has "gpus": [])");
  }
}

// An element of two bytes, "{}", becomes a value of a thousand, so lists are bounded first.
void check_list_sizes(const Json& json, const std::string& place) {
  if (const auto* list = json.as<Json::Array>()) {
    const size_t most = place == "gpus" ? max_machine_gpus : 8192;
    if (list->size() > most) {
      throw Failure(fmt::format("{} has {} entries, but may have {} at most", printable(place),
                                list->size(), most));
    }
    for (size_t i = 0; i < list->size(); ++i) {
      check_list_sizes((*list)[i], fmt::format("{}[{}]", place, i));
    }
  } else if (const auto* object = json.as<Json::Object>()) {
    for (const auto& [key, member] : *object) {
      check_list_sizes(member, (place.empty() ? "" : place + '.') + key.substr(0, 40));
    }
  }
}

/// A GPU's own `wrong_data` or `bandwidth_gbs`, like a fault's with no call, is of its kernels.
void add_gpus_faults(const Json& json, MachineFile& file) {
  for (size_t i = 0; i < file.machine.gpus.size(); ++i) {
    const Json& gpu = json.find("gpus")->as<Json::Array>()->at(i);
    const std::string place = fmt::format("gpus[{}].", i);
    Fault fault{.gpu = static_cast<int>(i)};
    if (const Json* value = gpu.find("wrong_data"))
      decode(*value, fault.wrong_data, place + "wrong_data");
    if (const Json* value = gpu.find("bandwidth_gbs")) {
      decode(*value, fault.bandwidth_gbs, place + "bandwidth_gbs");
      if (fault.bandwidth_gbs.value_or(1) < least_bandwidth_gbs)
        reject_json(*value, place + "bandwidth_gbs", "0.001 or more");
    }
    if (fault.wrong_data || fault.bandwidth_gbs) file.faults.push_back(fault);
  }
  for (Fault& fault : file.faults) {
    if (fault.call.empty() && (fault.wrong_data || fault.bandwidth_gbs))
      fault.call = "cuLaunchKernel";
  }
}

}  // namespace

std::span<const std::string_view> enum_names(TimeSpent /*spent*/) {
  static constexpr std::array<std::string_view, 3> names{"waiting", "user", "system"};
  return names;
}

void describe(Fields& field, Fault& fault) {
  field("call", fault.call);
  field("gpu", fault.gpu);
  field("peer", fault.peer);
  field("rank", fault.rank);
  field("min_ranks", fault.min_ranks);
  field("after_calls", fault.after_calls);
  field("unless", fault.unless);
  if (!fault.kernel.empty() || field.source() != nullptr) field("kernel", fault.kernel);
  field("error", fault.error);
  field("message", fault.message);
  field("delay_s", fault.delay_s);
  field("spent", fault.spent);
  field("hang", fault.hang);
  field("crash", fault.crash);
  field("missing", fault.missing);
  field("wrong_data", fault.wrong_data);
  field("bandwidth_gbs", fault.bandwidth_gbs);
  field("xid", fault.xid);
}

void describe(Fields& field, StartupTime& time) {
  field("phase", time.phase);
  field("gpu", time.gpu);
  field("wall_s", time.wall_s);
  field("user_s", time.user_s);
  field("system_s", time.system_s);
}

void describe(Fields& field, MachineFile& file) {
  const bool reading = field.source() != nullptr;
  describe(field, file.machine);
  field("cuda_order", file.cuda_order);
  field("nccl", file.nccl);
  field("environment", file.environment);
  field("startup", file.startup);
  if (reading || !file.deep.empty()) field("deep", file.deep);
  if (reading || !file.faults.empty()) field("faults", file.faults);
  if (reading || !file.p2p) field("p2p", file.p2p);
  field("forced_mask", file.forced_mask);
  if (reading || file.pid_offset != 0) field("pid_offset", file.pid_offset);
  if (reading || file.tensor_percent != 0) field("tensor_percent", file.tensor_percent);
}

MachineFile parse_machine_file(std::string_view text) {
  if (text.size() > max_machine_file_bytes) {
    throw Failure(fmt::format("it is larger than {} MiB", max_machine_file_bytes >> 20));
  }
  if (trim(text).empty()) throw Failure("it is empty");
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    throw Failure("it is UTF-16 text, but must be UTF-8: iconv -f UTF-16 -t UTF-8 converts it");
  }
  const Json json = Json::parse(text);
  check_format(json);
  check_list_sizes(json, "");
  MachineFile file;
  decode(json, file);
  for (size_t i = 0; i < file.machine.gpus.size(); ++i) {
    file.machine.gpus[i].index = static_cast<NvmlIndex>(i);
  }
  add_gpus_faults(json, file);
  check_machine_file(file);
  return file;
}

MachineFile read_machine_file(const std::string& name_or_path) {
  if (auto built_in = built_in_machine(name_or_path)) return *std::move(built_in);
  const auto text = read_file(name_or_path, max_machine_file_bytes + 1);
  if (!text) throw_errno("read it");
  return parse_machine_file(*text);
}

MachineFile load_machine_file(const std::string& name_or_path) {
  std::array<char, 256> hostname{};
  ::gethostname(hostname.data(), hostname.size() - 1);
  return with_defaults(read_machine_file(name_or_path), hostname.data());
}

std::string_view plain_call_name(std::string_view call) {
  call = call.substr(0, call.rfind("_v"));
  return call.starts_with("cuMemcpy") ? call.substr(0, call.rfind("Async")) : call;
}

std::vector<int> version_numbers(std::string_view text) {
  std::vector<int> numbers;
  for (const std::string_view piece : split(text, '.')) {
    const auto number = parse_integer<uint16_t>(piece);
    if (!number) return {};
    numbers.push_back(*number);
  }
  return numbers;
}

}  // namespace gpulaunch
