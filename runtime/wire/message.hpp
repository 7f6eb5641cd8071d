#pragma once

// The framing of every socket of gpulaunch. A frame is its length, then its fields, each after its
// own length. Lengths are four bytes, least significant first.

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace gpulaunch::wire {

/// Its first field is a word that says what the others are.
using Message = std::vector<std::string>;

inline constexpr size_t largest_frame_bytes = size_t{1} << 30;

/// The other end does not speak this protocol.
class Malformed : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Fields as one string, which may itself be a field.
std::string pack(const Message& message);
/// Throws Malformed.
Message unpack(std::string_view bytes);
std::string frame(const Message& message);

/// Throws Malformed if there is no such field.
const std::string& text_at(const Message& message, size_t index);
/// A decimal field, which must be in [0, limit]. Throws Malformed.
int64_t number_at(const Message& message, size_t index, int64_t limit = INT32_MAX);

/// Cuts a stream into messages. It holds what has arrived, never what a length promises.
class FrameReader {
 public:
  explicit FrameReader(size_t limit_bytes = largest_frame_bytes) : limit_bytes_(limit_bytes) {}

  void set_limit(size_t limit_bytes) { limit_bytes_ = limit_bytes; }
  void feed(std::string_view bytes);
  /// Nothing until a frame is whole. Throws Malformed, as soon as a length is over the limit.
  std::optional<Message> next();

 private:
  size_t limit_bytes_;
  std::string buffer_;
  size_t consumed_ = 0;
};

}  // namespace gpulaunch::wire
