#include "cell.hpp"

#include <strings.h>

#include <algorithm>
#include <charconv>
#include <string>

namespace xgb_trainer {
namespace {

bool is_word(std::string_view cell, std::string_view word) {
  return cell.size() == word.size() && ::strncasecmp(cell.data(), word.data(), word.size()) == 0;
}

/// Takes the separators out of "1,234,567". False if they do not part it in threes.
bool remove_grouping(std::string& number, char separator, char decimal) {
  if (number.find(separator) == std::string::npos) return true;
  const size_t start = number.starts_with('-') ? 1 : 0;
  const size_t end = std::min(number.find(decimal), number.size());
  if (number[start] == '0' || number[start] == separator || number.rfind(separator) > end) {
    return false;
  }
  for (size_t at = start; at < end; ++at) {
    const bool fits =
        (end - at) % 4 == 0 ? number[at] == separator : number[at] >= '0' && number[at] <= '9';
    if (!fits) return false;
  }
  std::erase(number, separator);
  return true;
}

}  // namespace

bool is_missing(std::string_view cell) {
  constexpr std::string_view words[] = {"",     "na",   "n/a",  "#n/a", "<na>", "nan",
                                        "-nan", "null", "none", "\\n",  "?",    "-"};
  return std::ranges::any_of(words, [&](std::string_view word) { return is_word(cell, word); });
}

std::optional<double> parse_number(std::string_view cell, char decimal) {
  if (is_word(cell, "true")) return 1;
  if (is_word(cell, "false")) return 0;
  std::string number(cell.starts_with('+') ? cell.substr(1) : cell);
  if (number.starts_with("\u2212")) number.replace(0, 3, "-");
  if (!remove_grouping(number, decimal == '.' ? ',' : '.', decimal)) return std::nullopt;
  std::ranges::replace(number, decimal, '.');
  double value = 0;
  const char* const end = number.data() + number.size();
  const auto result = std::from_chars(number.data(), end, value);
  if (result.ec != std::errc{} || result.ptr != end) return std::nullopt;
  return value;
}

bool is_amount(std::string_view cell) {
  for (const std::string_view sign : {"-", "$", "\u20ac", "\u00a3", "\u00a5", " ", "-"}) {
    if (cell.starts_with(sign)) cell.remove_prefix(sign.size());
  }
  return !cell.empty() && cell[0] >= '0' && cell[0] <= '9';
}

bool is_text(std::string_view cell) {
  return !is_missing(cell) && !parse_number(cell, '.') && !parse_number(cell, ',');
}

}  // namespace xgb_trainer
