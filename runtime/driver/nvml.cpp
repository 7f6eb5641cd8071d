#include "runtime/driver/nvml.hpp"

namespace gpulaunch::nvml {
namespace {

template <class Entry>
Result list_with(const Call<Device, unsigned*, Entry*>& call, Device device,
                 std::vector<Entry>& entries) {
  Result result = Result::insufficient_size;
  unsigned count = 32;
  // Processes come and go between the call that counts them and the one that lists them.
  for (int attempt = 0; attempt < 4 && result == Result::insufficient_size; ++attempt) {
    count *= 2;
    entries.assign(count, Entry{});
    result = call(device, &count, entries.data());
  }
  entries.resize(result == Result::success ? count : 0);
  return result;
}

// Never the _v3 calls: drivers 535.43 to 535.86 give those a longer entry under the same name.
Result list_either(const Call<Device, unsigned*, Process*>& v2,
                   const Call<Device, unsigned*, ProcessV1*>& v1, Device device,
                   std::vector<Process>& processes) {
  if (v2) return list_with(v2, device, processes);
  std::vector<ProcessV1> entries;
  const Result result = list_with(v1, device, entries);
  processes.clear();
  for (const ProcessV1& entry : entries)
    processes.push_back({entry.pid, entry.used_bytes, ~0U, ~0U});
  return result;
}

}  // namespace

std::string error_text(const Api& api, Result result) {
  const char* text = api.error_string(result);
  return text != nullptr ? text : "NVML error " + std::to_string(static_cast<int>(result));
}

Result list_compute_processes(const Api& api, Device device, std::vector<Process>& processes) {
  return list_either(api.compute_processes_v2, api.compute_processes_v1, device, processes);
}

Result list_graphics_processes(const Api& api, Device device, std::vector<Process>& processes) {
  return list_either(api.graphics_processes_v2, api.graphics_processes_v1, device, processes);
}

}  // namespace gpulaunch::nvml
