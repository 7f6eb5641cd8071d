#include "launcher/system/process/installation.hpp"

#include <fmt/core.h>
#include <sys/stat.h>

#include "runtime/base/error.hpp"
#include "runtime/base/files.hpp"

namespace gpulaunch {

std::string own_path() {
  // Read once: the link changes if the file is replaced during a long job.
  static const std::optional<std::string> path = real_path("/proc/self/exe");
  if (!path) throw Failure("cannot find gpulaunch's own executable: is /proc mounted?");
  return *path;
}

std::string private_path(std::string_view name) {
  const std::string folder = folder_of(own_path());
  std::string path = folder.ends_with(PRIVATE_DIR)
                         ? fmt::format("{}/{}", folder, name)
                         : fmt::format("{}/{}/{}", folder_of(folder), PRIVATE_DIR, name);
  if (path_exists(path)) return path;
  struct stat running {};
  const bool was_removed = ::stat("/proc/self/exe", &running) == 0 && running.st_nlink == 0;
  throw Failure(fmt::format(
      "cannot find {}: {}", path,
      was_removed
          ? "gpulaunch was uninstalled or replaced while this command ran, so start it again"
          : "keep bin and libexec together, and link to gpulaunch instead of copying it"));
}

std::vector<std::string>& own_arguments() {
  static std::vector<std::string> arguments;
  return arguments;
}

}  // namespace gpulaunch
