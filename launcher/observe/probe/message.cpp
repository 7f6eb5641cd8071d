#include "launcher/observe/probe/message.hpp"

#include <mutex>

#include "runtime/base/cpu_time.hpp"
#include "runtime/base/descriptor.hpp"
#include "runtime/base/duration.hpp"
#include "runtime/base/text.hpp"
#include "runtime/json/codec.hpp"

namespace gpulaunch {
namespace {

std::vector<double> read_clocks() {
  static const TimePoint start = Clock::now();
  const CpuTime used = own_cpu_time();
  return {to_seconds(Clock::now() - start), used.user_s, used.system_s};
}

}  // namespace

void describe(Fields& field, CallTime& time) {
  field("call", time.call);
  field("wall_s", time.wall_s);
  field("user_s", time.user_s);
  field("system_s", time.system_s);
}

void describe(Fields& field, ProbeMessage& message) {
  field("call", message.call);
  field("fault", message.fault);
  field("driver", message.driver);
  field("cuda", message.cuda);
  field("gpus", message.gpus);
  field("devices", message.devices);
  field("library", message.library);
  field("cores", message.cores);
  field("allowed_cpus", message.allowed_cpus);
  field("host", message.host);
  field("finished", message.finished);
  field("clocks", message.clocks);
  if (!message.call_times.empty() || field.source() != nullptr)
    field("call_times", message.call_times);
}

void send_message(int fd, const ProbeMessage& message) {
  static std::mutex mutex;
  Json json = encode(message);
  if (message.call || message.finished) json.set("clocks", encode(read_clocks()));
  const std::string line = '\n' + json.compact() + '\n';
  const std::lock_guard lock(mutex);
  write_all(fd, line);
}

ProbeMessage merge_messages(std::string_view output) {
  ProbeMessage merged;
  // The last line may be cut short, and a preloaded library may print lines of its own.
  for (const std::string_view line : split(output.substr(0, output.rfind('\n') + 1), '\n')) {
    if (!line.starts_with("{\"")) continue;
    const std::optional<std::string> call = merged.call;
    const std::vector<double> before = merged.clocks.value_or(std::vector<double>{});
    decode(Json::parse(line), merged);
    const std::vector<double> now = merged.clocks.value_or(std::vector<double>{});
    if (!call || before.size() != 3 || now.size() != 3 || now == before) continue;
    merged.call_times.push_back(
        {*call, now[0] - before[0], now[1] - before[1], now[2] - before[2]});
  }
  return merged;
}

}  // namespace gpulaunch
