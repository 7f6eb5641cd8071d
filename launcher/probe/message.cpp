#include "launcher/probe/message.hpp"

#include <mutex>

#include "runtime/base/descriptor.hpp"
#include "runtime/base/text.hpp"
#include "runtime/json/codec.hpp"

namespace gpulaunch {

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
}

void send_message(int fd, const ProbeMessage& message) {
  static std::mutex mutex;
  const std::string line = '\n' + encode(message).compact() + '\n';
  const std::lock_guard lock(mutex);
  write_all(fd, line);
}

ProbeMessage merge_messages(std::string_view output) {
  ProbeMessage merged;
  // The last line may be cut short, and a preloaded library may print lines of its own.
  for (const std::string_view line : split(output.substr(0, output.rfind('\n') + 1), '\n')) {
    if (line.starts_with("{\"")) decode(Json::parse(line), merged);
  }
  return merged;
}

}  // namespace gpulaunch
