#include "runtime/machine/mask.hpp"

#include <algorithm>
#include <cctype>
#include <cstdlib>

#include "runtime/base/text.hpp"

namespace gpulaunch {
namespace {

constexpr size_t uuid_digits = 32;
constexpr size_t prefix_size = 4;

struct Entry {
  MaskEnd fault = MaskEnd::complete;
  std::string uuid;
  std::string_view rest;  // What the driver does not look at.
};

bool is_uuid(std::string_view entry) {
  return entry.starts_with("GPU-") || entry.starts_with("MIG-");
}

/// Removes up to one UUID's worth of hex digits and dashes from the front of `text`.
std::string take_digits(std::string_view& text) {
  std::string digits;
  for (; !text.empty() && digits.size() < uuid_digits; text.remove_prefix(1)) {
    if (text.front() == '-') continue;
    if (std::isxdigit(static_cast<unsigned char>(text.front())) == 0) break;
    digits += text.front();
  }
  return to_lower(digits);
}

const std::string& device_of(const Gpu& gpu) {
  return gpu.mig_slices.empty() ? gpu.uuid : gpu.mig_slices.front().uuid;
}

Entry read_uuid(std::string_view text, const std::vector<Gpu>& gpus) {
  text.remove_prefix(prefix_size);
  const auto matches = match_uuid(take_digits(text), gpus);
  if (matches.empty()) return {MaskEnd::unknown_uuid};
  if (matches.size() > 1) return {MaskEnd::ambiguous_uuid};
  for (const Gpu& gpu : gpus) {
    if (gpu.uuid == matches.front()) return {.uuid = device_of(gpu), .rest = text};
  }
  return {.uuid = matches.front(), .rest = text};
}

Entry read_number(std::string_view text, const std::vector<Gpu>& gpus) {
  const std::string terminated(text);
  char* end = nullptr;
  // The driver keeps the low 32 bits, so 4294967296 is GPU 0.
  const auto number = static_cast<int32_t>(std::strtoll(terminated.c_str(), &end, 10));
  if (end == terminated.c_str()) return {MaskEnd::unreadable};
  if (number < 0 && trim(text).starts_with('-')) return {MaskEnd::negative};
  if (static_cast<uint32_t>(number) >= gpus.size()) return {MaskEnd::out_of_range};
  return {.uuid = device_of(gpus[static_cast<size_t>(number)]),
          .rest = text.substr(static_cast<size_t>(end - terminated.c_str()))};
}

Entry read_entry(std::string_view text, bool numbered, const std::vector<Gpu>& gpus) {
  if (trim(text).empty()) return {MaskEnd::empty_entry};
  if (is_uuid(text)) return numbered ? Entry{MaskEnd::change_of_kind} : read_uuid(text, gpus);
  Entry entry = read_number(text, gpus);
  if (!numbered && entry.fault != MaskEnd::unreadable) return {MaskEnd::change_of_kind};
  return entry;
}

}  // namespace

std::vector<std::string> match_uuid(std::string_view digits, const std::vector<Gpu>& gpus) {
  const std::string wanted = take_digits(digits);
  std::vector<std::string> matches;
  if (wanted.empty() || !digits.empty()) return matches;
  const auto consider = [&](const std::string& uuid) {
    if (!is_uuid(uuid)) return;
    std::string_view text = std::string_view(uuid).substr(prefix_size);
    if (take_digits(text).starts_with(wanted)) matches.push_back(uuid);
  };
  for (const Gpu& gpu : gpus) {
    consider(gpu.uuid);
    for (const MigSlice& slice : gpu.mig_slices) consider(slice.uuid);
  }
  return matches;
}

MaskReading read_mask(std::string_view value, const std::vector<Gpu>& gpus) {
  MaskReading reading{.numbered = !is_uuid(value)};
  for (const std::string_view text : split(value, ',')) {
    const Entry entry = read_entry(text, reading.numbered, gpus);
    reading.end = entry.fault;
    if (reading.end == MaskEnd::complete &&
        std::count(reading.uuids.begin(), reading.uuids.end(), entry.uuid) > 0) {
      reading.end = MaskEnd::repeat;
      reading.uuids.clear();
    }
    if (reading.end != MaskEnd::complete) {
      reading.last_entry = text;
      break;
    }
    reading.uuids.push_back(entry.uuid);
    reading.ignored_text |= !trim(entry.rest).empty();
  }
  return reading;
}

bool numberings_agree(const std::vector<Gpu>& gpus, const Environment& env) {
  const bool by_address = lookup(env, "CUDA_DEVICE_ORDER") == "PCI_BUS_ID";
  return std::all_of(gpus.begin(), gpus.end(), [&](const Gpu& gpu) {
    return !gpu.lost && !gpu.mig_enabled && (by_address || gpu.name == gpus.front().name);
  });
}

bool mask_needs_cuda(const std::vector<Gpu>& gpus, const Environment& env) {
  const auto value = lookup(env, mask_variable);
  if (!value || value->empty() || gpus.empty()) return false;
  const MaskReading reading = read_mask(*value, gpus);
  if (!reading.numbered) return join(reading.uuids, ",") != *value;
  return value->find_first_not_of("0123456789,") != std::string::npos ||
         !numberings_agree(gpus, env);
}

}  // namespace gpulaunch
