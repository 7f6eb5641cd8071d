#pragma once

// Between a rank and its agent: one request, then one reply. A program keeps the library that it
// was linked with, so a later gpulaunch must go on answering this version.
//
//   request:  VERB  VERSION  RANK  TIMEOUT_MS  NAME  VALUE
//   reply:    "ok" VALUES...  |  "timed-out" TEXT RANKS...  |  "exited" TEXT RANKS...
//             |  "refused" TEXT

#include <sys/socket.h>
#include <sys/un.h>

#include <chrono>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/wire/message.hpp"

namespace gpulaunch::wire {

inline constexpr const char* store_variable = "GPULAUNCH_STORE";
inline constexpr std::string_view store_version = "1";
inline constexpr size_t largest_value_bytes = size_t{64} << 20;
inline constexpr std::chrono::milliseconds longest_timeout = std::chrono::hours(24 * 365);

namespace store_verb {
inline constexpr const char* set = "set";
inline constexpr const char* get = "get";
inline constexpr const char* gather = "gather";  // Its reply leaves out empty values at the end.
}  // namespace store_verb

namespace store_answer {
inline constexpr const char* ok = "ok";
inline constexpr const char* timed_out = "timed-out";
inline constexpr const char* exited = "exited";
inline constexpr const char* refused = "refused";
}  // namespace store_answer

struct StoreRequest {
  std::string verb;
  int rank = 0;
  std::chrono::milliseconds timeout{};
  std::string name;  // The key; for a gather, the collective call that the program made.
  std::string value;
};

Message to_message(StoreRequest request);
/// Throws Malformed.
StoreRequest to_store_request(Message message);

/// A socket in the abstract namespace, spelt "@NAME". It has no file to be left behind.
struct AbstractAddress {
  /// Throws Malformed.
  explicit AbstractAddress(std::string_view spelling);
  [[nodiscard]] const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address); }

  sockaddr_un address{};
  socklen_t length = 0;
};

}  // namespace gpulaunch::wire
