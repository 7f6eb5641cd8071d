#include "launcher/observe/program/executable.hpp"

#include <fmt/core.h>
#include <sys/stat.h>

#include "launcher/observe/program/inspect.hpp"
#include "launcher/system/process/spawn.hpp"
#include "runtime/base/files.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {
namespace {

Refusal not_found(std::string summary, std::string fix = "") {
  return Refusal(
      Finding{.id = "program-not-found", .summary = std::move(summary), .fix = std::move(fix)},
      exit_status::not_found);
}

Refusal not_executable(std::string summary) {
  return Refusal(Finding{.id = "program-not-executable", .summary = std::move(summary)},
                 exit_status::not_executable);
}

/// For a word that is no program, but was perhaps meant for gpulaunch itself.
std::string own_command_meant(const std::string& name) {
  if (name == "torchrun")
    return "activate PyTorch's environment; or type gpulaunch torchrun, with all options after it";
  if (is_one_of(name, "show logs stacks stop wait"))
    return fmt::format("gpulaunch jobs {} JOB", name);
  if (name == "cancel") return "gpulaunch jobs stop JOB";
  if (is_one_of(name, "list status")) return "gpulaunch jobs";
  return name == "version" ? "gpulaunch --version" : "";
}

void check_interpreter(const std::string& name, const std::string& path) {
  const std::string head = read_file(path, 256).value_or("");
  if (!head.starts_with("#!")) return;
  const std::string_view line = split(std::string_view(head).substr(2), '\n').front();
  const auto words = split_words(line);
  if (words.empty()) return;
  const bool name_ends_line = words.size() == (words.front().ends_with("/env") ? 2 : 1);
  if (name_ends_line && line.ends_with(std::string(words.back()) + '\r')) {
    throw not_found(fmt::format("{} has Windows line ends in its #! line: sed -i 's/\\r$//' {}",
                                name, shell_quote(path)));
  }
  if (!path_exists(std::string(words.front()))) {
    throw not_found(
        fmt::format("{} needs {}, which does not exist: correct its #! line", name, words.front()));
  }
}

std::string explain_absence(const std::string& name, const Environment& env) {
  const std::string quoted = shell_quote(name);
  const auto words = split_words(name);
  if (words.size() > 1 && find_program(std::string(words.front()), env)) {
    return fmt::format("{} is one word: leave out the quotes, or use sh -c {}", quoted, quoted);
  }
  if (contains(name, "=")) return quoted + " is no program: put it before gpulaunch";
  if (contains(name, "/")) return name + ": no such file";
  if (path_exists(name)) {
    return quoted + ": command not found; for the file here, use " + shell_quote("./" + name);
  }
  if (!name.empty() && name.find_first_not_of("0123456789,") == std::string::npos) {
    return quoted +
           " is no program: a count goes after -n, and a list has no blanks: --gpu-ids 0,1";
  }
  if (name == "cd" || name == "source" || name == "export" || name == "module") {
    return name + " belongs to the shell: run it before gpulaunch, or in a script";
  }
  return quoted + ": command not found";
}

}  // namespace

std::string resolve_executable(const std::string& name, const Environment& env) {
  const auto path = name.empty() ? std::nullopt : find_program(name, env);
  if (!path) {
    const bool is_file = contains(name, "/") || name.ends_with(".py");
    throw not_found(explain_absence(name, env),
                    is_file ? suggest_file(name).value_or("") : own_command_meant(name));
  }
  struct stat file {};
  if (::stat(path->c_str(), &file) != 0 || !S_ISREG(file.st_mode)) {
    throw not_executable(name + (is_folder(*path) ? " is a folder" : " is not a plain file"));
  }
  if (::access(path->c_str(), X_OK) != 0) {
    throw not_executable(
        (file.st_mode & S_IXUSR) == 0
            ? fmt::format("{} is not executable: chmod +x {}", name, shell_quote(*path))
            : name + " may not be run by you, or is on a noexec mount: copy it elsewhere");
  }
  check_interpreter(name, *path);
  return *path;
}

Refusal exec_refusal(const std::string& name, int code) {
  if (code == ENOENT) return not_found(name + " cannot start: it, or its loader, does not exist");
  return not_executable(fmt::format("{} cannot start: {}", name, describe_errno(code)));
}

}  // namespace gpulaunch
