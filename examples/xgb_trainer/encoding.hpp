#pragma once

#include <string>

namespace xgb_trainer {

/// A text file's bytes as UTF-8 with no byte-order mark. Reads UTF-8, UTF-16 with a mark, and
/// Latin-1. Throws InputError for what is not text.
std::string decode_text(std::string bytes);

}  // namespace xgb_trainer
