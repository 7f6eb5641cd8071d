#include "encoding.hpp"

#include <bit>
#include <string_view>

#include "input_error.hpp"

namespace xgb_trainer {
namespace {

void append_utf8(std::string& text, char32_t code) {
  const int more = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  const unsigned lead = more == 0 ? 0 : 0xff80U >> more;
  text += static_cast<char>(lead | code >> (6 * more));
  for (int shift = 6 * (more - 1); shift >= 0; shift -= 6) {
    text += static_cast<char>(0x80 | (code >> shift & 0x3f));
  }
}

std::string from_utf16(std::string_view bytes) {
  const size_t high = bytes.starts_with("\xfe\xff") ? 0 : 1;
  const auto unit = [&](size_t at) -> char32_t {
    return static_cast<unsigned char>(bytes[at + high]) << 8 |
           static_cast<unsigned char>(bytes[at + 1 - high]);
  };
  std::string text;
  for (size_t at = 2; at + 1 < bytes.size(); at += 2) {
    char32_t code = unit(at);
    if ((code & 0xfc00) == 0xd800 && at + 3 < bytes.size()) {
      at += 2;
      code = 0x10000 + ((code & 0x3ff) << 10 | (unit(at) & 0x3ff));
    }
    append_utf8(text, code);
  }
  return text;
}

bool is_utf8(std::string_view bytes) {
  int expected = 0;
  for (const char byte : bytes) {
    const int ones = std::countl_one(static_cast<unsigned char>(byte));
    if ((ones == 1) != (expected > 0) || ones > 4) return false;
    expected = ones > 1 ? ones - 1 : expected - ones;
  }
  return expected == 0;
}

}  // namespace

std::string decode_text(std::string bytes) {
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff")) bytes = from_utf16(bytes);
  if (bytes.starts_with("\x1f\x8b")) throw InputError("it is compressed", "unpack it with gunzip");
  if (bytes.starts_with("PK\x03\x04")) {
    throw InputError("it is a workbook or a zip archive", "save the sheet as CSV, or unzip it");
  }
  if (bytes.find('\0') != std::string::npos) {
    throw InputError("it holds zero bytes, so it is not CSV text", "save it as CSV, in UTF-8");
  }
  while (bytes.starts_with("\xef\xbb\xbf")) bytes.erase(0, 3);
  if (is_utf8(bytes)) return bytes;
  std::string text;
  for (const char byte : bytes) append_utf8(text, static_cast<unsigned char>(byte));
  return text;
}

}  // namespace xgb_trainer
