#pragma once

#include <optional>
#include <string_view>

namespace xgb_trainer {

/// Empty, or one of the words that tools write for that: NA, NaN, null, ? and the like.
bool is_missing(std::string_view cell);

/// A number whose decimal mark is `decimal`, which is '.' or ','. The other of the two may part
/// the thousands. True and false are 1 and 0.
std::optional<double> parse_number(std::string_view cell, char decimal);

/// Neither missing nor a number, under either decimal mark.
bool is_text(std::string_view cell);

/// Whether it starts as a number with a currency or a unit does: "$12", "12 kg", "-3%".
bool is_amount(std::string_view cell);

}  // namespace xgb_trainer
