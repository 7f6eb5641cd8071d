#include "launcher/run/error_files.hpp"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <optional>

#include "launcher/system/secret.hpp"
#include "launcher/system/supervisor/waits.hpp"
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
  struct stat file {};
  if (::stat(path.c_str(), &file) != 0 || !S_ISREG(file.st_mode)) return std::nullopt;
  const auto text = read_file(path, largest_file);
  if (!text) return std::nullopt;
  try {
    return decode_text<ErrorFile>(*text).exception;
  } catch (const Failure&) {
    return std::nullopt;  // The rank was killed as it wrote. Its output has to do.
  }
}

// The job can do without these files.
template <class Work>
auto ask_or_default(const std::string& path, Work work) -> decltype(work()) {
  try {
    return ask_file(path, work);
  } catch (const Failure&) {
    return {};
  }
}

}  // namespace

ErrorFiles::ErrorFiles(const Environment& inherited)
    : folder_(lookup(inherited, "TMPDIR").value_or("")) {
  const auto is_writable = [folder = folder_] {
    return ::access(folder.c_str(), W_OK | X_OK) == 0;
  };
  if (!folder_.starts_with('/') || !ask_or_default(folder_, is_writable)) folder_ = "/tmp";
}

ErrorFiles::~ErrorFiles() {
  ask_or_default(folder_, [paths = temporary_] {
    for (const std::string& path : paths) ::unlink(path.c_str());
    return true;
  });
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
  std::map<int, std::string> failed;
  for (const RankExit& exit : outcome.exits) {
    if (exit.status() != 0 && paths_.contains(exit.rank)) failed[exit.rank] = paths_.at(exit.rank);
  }
  if (failed.empty()) return;
  auto exceptions = ask_or_default(failed.begin()->second, [failed] {
    std::map<int, std::optional<Exception>> read;
    for (const auto& [rank, path] : failed) read[rank] = read_exception(path);
    return read;
  });
  for (RankExit& exit : outcome.exits) {
    const std::optional<Exception>& exception = exceptions[exit.rank];
    if (!exception || contains(exit.last_stderr, exception->message)) continue;
    const std::string& stack = exception->extra.py_callstack;
    exit.last_stderr += '\n' + (stack.empty() ? exception->message + '\n' : stack);
  }
}

}  // namespace gpulaunch
