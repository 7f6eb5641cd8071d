#include "runtime/wire/store_protocol.hpp"

#include <algorithm>
#include <cstddef>

namespace gpulaunch::wire {

Message to_message(StoreRequest request) {
  const auto timeout = std::clamp(request.timeout, std::chrono::milliseconds(0), longest_timeout);
  Message message{std::move(request.verb), std::string(store_version), std::to_string(request.rank),
                  std::to_string(timeout.count()), std::move(request.name)};
  message.push_back(std::move(request.value));
  return message;
}

StoreRequest to_store_request(Message message) {
  if (text_at(message, 1) != store_version) {
    throw Malformed("the program was linked with a newer runtime library than this gpulaunch");
  }
  if (message.size() != 6) throw Malformed("a request has the wrong number of fields");
  return {.verb = std::move(message[0]),
          .rank = static_cast<int>(number_at(message, 2)),
          .timeout = std::chrono::milliseconds(number_at(message, 3, longest_timeout.count())),
          .name = std::move(message[4]),
          .value = std::move(message[5])};
}

AbstractAddress::AbstractAddress(std::string_view spelling) {
  if (!spelling.starts_with('@') || spelling.size() > sizeof address.sun_path) {
    throw Malformed("it is not the address of a store");
  }
  address.sun_family = AF_UNIX;
  spelling.copy(&address.sun_path[1], spelling.size() - 1, 1);
  length = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + spelling.size());
}

}  // namespace gpulaunch::wire
