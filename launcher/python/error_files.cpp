#include "launcher/python/error_files.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <optional>

#include "launcher/store/secret.hpp"
#include "runtime/base/error.hpp"
#include "runtime/base/files.hpp"
#include "runtime/base/text.hpp"
#include "runtime/json/codec.hpp"

namespace gpulaunch {
namespace {

constexpr size_t largest_file = 1 << 20;

struct ExtraInfo {
  std::string py_callstack;
};
struct Exception {
  std::string message;
  ExtraInfo extra;
};
struct ErrorFile {
  Exception exception;
};

void describe(Fields& field, ExtraInfo& extra) { field("py_callstack", extra.py_callstack); }

void describe(Fields& field, Exception& exception) {
  field("message", exception.message);
  field("extraInfo", exception.extra);
}

void describe(Fields& field, ErrorFile& file) { field("message", file.exception); }

std::optional<Exception> read_exception(const std::string& path) {
  const auto text = read_file(path, largest_file);
  if (!text) return std::nullopt;
  try {
    return decode_text<ErrorFile>(*text).exception;
  } catch (const Failure&) {
    return std::nullopt;  // The rank was killed as it wrote. Its output has to do.
  }
}

}  // namespace

ErrorFiles::ErrorFiles(const Environment& inherited)
    : folder_(lookup(inherited, "TMPDIR").value_or("")) {
  if (!folder_.starts_with('/') || ::access(folder_.c_str(), W_OK | X_OK) != 0) folder_ = "/tmp";
}

ErrorFiles::~ErrorFiles() {
  for (const std::string& path : temporary_) ::unlink(path.c_str());
}

void ErrorFiles::assign(int rank, Environment& variables) {
  std::string& path = variables["TORCHELASTIC_ERROR_FILE"];
  if (path.empty()) {
    // The folder is shared with other users, so no name may follow from another.
    path = temporary_.emplace_back(fmt::format("{}/gpulaunch-{}.json", folder_, random_token()));
  }
  paths_[rank] = path;
}

void ErrorFiles::add_to(Outcome& outcome) const {
  for (RankExit& exit : outcome.exits) {
    const auto path = paths_.find(exit.rank);
    if (exit.status() == 0 || path == paths_.end()) continue;
    const auto exception = read_exception(path->second);
    if (!exception || contains(exit.last_stderr, exception->message)) continue;
    const std::string& stack = exception->extra.py_callstack;
    exit.last_stderr += '\n' + (stack.empty() ? exception->message + '\n' : stack);
  }
}

}  // namespace gpulaunch
