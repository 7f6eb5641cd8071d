#include "runtime/wire/message.hpp"

#include <charconv>

namespace gpulaunch::wire {
namespace {

constexpr size_t length_bytes = 4;
// An empty field is 4 bytes on the wire and 32 in memory, so their number has a limit of its own.
constexpr size_t most_fields = size_t{1} << 22;

void append_length(std::string& bytes, size_t length) {
  for (size_t i = 0; i < length_bytes; ++i) bytes += static_cast<char>(length >> (8 * i));
}

size_t read_length(std::string_view bytes) {
  size_t length = 0;
  for (size_t i = 0; i < length_bytes; ++i) {
    length |= size_t{static_cast<unsigned char>(bytes[i])} << (8 * i);
  }
  return length;
}

size_t packed_size(const Message& message) {
  size_t size = 0;
  for (const std::string& field : message) size += length_bytes + field.size();
  return size;
}

std::string append_fields(std::string bytes, const Message& message) {
  bytes.reserve(bytes.size() + packed_size(message));
  for (const std::string& field : message) {
    append_length(bytes, field.size());
    bytes += field;
  }
  return bytes;
}

}  // namespace

std::string pack(const Message& message) { return append_fields({}, message); }

Message unpack(std::string_view bytes) {
  Message message;
  while (!bytes.empty()) {
    if (bytes.size() < length_bytes || read_length(bytes) > bytes.size() - length_bytes) {
      throw Malformed("a field is cut short");
    }
    if (message.size() == most_fields) throw Malformed("a message has too many fields");
    message.emplace_back(bytes.substr(length_bytes, read_length(bytes)));
    bytes.remove_prefix(length_bytes + message.back().size());
  }
  return message;
}

std::string frame(const Message& message) {
  std::string header;
  append_length(header, packed_size(message));
  return append_fields(std::move(header), message);
}

const std::string& text_at(const Message& message, size_t index) {
  if (index >= message.size()) throw Malformed("a field is missing");
  return message[index];
}

int64_t number_at(const Message& message, size_t index, int64_t limit) {
  const std::string& text = text_at(message, index);
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{} || end != text.data() + text.size() || number < 0 || number > limit) {
    throw Malformed("a number is out of range");
  }
  return number;
}

void FrameReader::feed(std::string_view bytes) {
  buffer_.erase(0, consumed_);
  consumed_ = 0;
  buffer_ += bytes;
}

std::optional<Message> FrameReader::next() {
  const std::string_view rest = std::string_view(buffer_).substr(consumed_);
  if (rest.size() < length_bytes) return std::nullopt;
  const size_t length = read_length(rest);
  if (length == 0 || length > limit_bytes_) throw Malformed("a frame is empty or too large");
  if (rest.size() - length_bytes < length) return std::nullopt;

  Message message = unpack(rest.substr(length_bytes, length));
  consumed_ += length_bytes + length;
  if (consumed_ == buffer_.size()) {
    std::string().swap(buffer_);
    consumed_ = 0;
  }
  return message;
}

}  // namespace gpulaunch::wire
