#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

namespace xgb_trainer {

/// Something that the user can put right: a cause, and on a second line its fix.
class InputError : public std::runtime_error {
 public:
  InputError(const std::string& cause, const std::string& fix)
      : std::runtime_error(cause + "\n  fix: " + fix) {}
};

/// A file's text as a message shows it: quoted, short, and with no control characters.
inline std::string shown(std::string_view text) {
  constexpr size_t longest = 60;
  std::string result = "'";
  for (const char c : text.substr(0, longest)) {
    result += static_cast<unsigned char>(c) < ' ' || c == '\x7f' ? '?' : c;
  }
  return result + (text.size() > longest ? "...'" : "'");
}

inline std::string at_line(size_t line) { return "line " + std::to_string(line) + ": "; }

}  // namespace xgb_trainer
