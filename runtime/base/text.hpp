#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace gpulaunch {

/// Keeps empty pieces: "a,,b" has three, and "" has one.
std::vector<std::string_view> split(std::string_view text, char separator);
/// Splits at white space, and gives no empty pieces.
std::vector<std::string_view> split_words(std::string_view text);
std::string join(const std::vector<std::string>& pieces, std::string_view separator);
std::string_view trim(std::string_view text);
std::string to_lower(std::string_view text);

inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

/// `names` has spaces between them.
bool is_one_of(std::string_view word, std::string_view names);

/// "node1", of "node1.example.org". An address stays whole, since "10" is not a host.
inline std::string_view short_host_name(std::string_view host) {
  const bool is_address = host.find_first_not_of("0123456789.") == std::string_view::npos;
  return is_address ? host : host.substr(0, host.find('.'));
}

/// The whole text as an integer, or nothing.
template <class Integer>
std::optional<Integer> parse_integer(std::string_view text, int base = 10) {
  Integer value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return value;
}

/// FNV-1a: unlike std::hash, the same in every build.
constexpr uint64_t stable_hash(std::string_view text) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : text) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  return hash;
}

/// "1 rank", "4 ranks".
std::string count_of(size_t count, std::string_view noun);
/// "0-3,8", from numbers in any order.
std::string format_ranges(std::vector<int> numbers);
/// The reverse of format_ranges, in the order written. Nothing if it is malformed or over 2^20.
std::optional<std::vector<int>> parse_ranges(std::string_view text);
/// "rank 2", "ranks 0-1,3".
std::string name_ranks(const std::vector<int>& ranks);

/// Foreign text made safe for one line of a terminal: control characters become \r, \x1b, ...
std::string printable(std::string_view text);
/// A word that a POSIX shell reads back unchanged. Quoted only if it has to be.
std::string shell_quote(std::string_view word);
std::string shell_command(const std::vector<std::string>& words);
/// The candidate that `typed` is probably a slip for.
std::optional<std::string> closest_word(std::string_view typed,
                                        const std::vector<std::string>& candidates);

}  // namespace gpulaunch
