#include "launcher/cluster/rendezvous_file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <array>
#include <csignal>

#include "launcher/system/secret.hpp"
#include "runtime/base/descriptor.hpp"
#include "runtime/base/error.hpp"
#include "runtime/base/files.hpp"
#include "runtime/json/codec.hpp"
#include "runtime/wire/message.hpp"

namespace gpulaunch {
namespace {

constexpr std::string_view file_prefix = ".gpulaunch-job-";
constexpr std::array caught_signals{SIGINT, SIGTERM, SIGHUP};

std::vector<std::string> written_paths;  // Changes only while the handler is not installed.
std::array<sighandler_t, caught_signals.size()> former_handlers;

std::string path_in(const std::string& folder, const std::string& job) {
  return fmt::format("{}/{}{}", folder, file_prefix, job);
}

void remove_written() {
  for (const std::string& path : written_paths) ::unlink(path.c_str());
}

void remove_and_die(int signal) {
  remove_written();
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

// Not write_file: the secret must never be readable by others, whatever the umask.
void write_private(const std::string& path, const std::string& content) {
  const std::string draft = path + '.' + random_token();
  Descriptor file(::open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  const bool written = file && write_all(file.get(), content);
  file.close();  // NFS sends the data now.
  if (written && ::rename(draft.c_str(), path.c_str()) == 0) return;
  const int error = errno;
  ::unlink(draft.c_str());
  throw_errno("write in " + folder_of(path), error);
}

std::optional<LeaderAddress> read_rendezvous_file(const std::string& path) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
  struct stat status {};
  if (!file || ::fstat(file.get(), &status) != 0 || status.st_uid != ::geteuid())
    return std::nullopt;
  std::string content(1 << 16, '\0');
  content.resize(static_cast<size_t>(
      std::max<ssize_t>(::read(file.get(), content.data(), content.size()), 0)));
  try {
    const wire::Message fields = wire::unpack(content);
    const int port = static_cast<int>(wire::number_at(fields, 2, UINT16_MAX));
    return LeaderAddress{fields[0], fields[1], port, {fields.begin() + 3, fields.end()}};
  } catch (const wire::Malformed&) {
    return std::nullopt;
  }
}

}  // namespace

void describe(Fields& field, LeaderAddress& leader) {
  field("host", leader.host);
  field("port", leader.port);
  field("addresses", leader.addresses);
}

std::vector<std::string> rendezvous_folders(const Environment& env) {
  const std::string chosen = lookup(env, "GPULAUNCH_RENDEZVOUS_DIR").value_or("");
  if (!chosen.empty()) return {chosen};
  std::vector<std::string> folders;
  for (const std::string& folder : {lookup(env, "HOME").value_or(""), std::string(".")}) {
    const auto path = real_path(folder);
    if (path && (folders.empty() || folders.front() != *path)) folders.push_back(*path);
  }
  return folders;
}

RendezvousFile::RendezvousFile(const std::vector<std::string>& folders, const std::string& job,
                               const LeaderAddress& leader) {
  written_paths.clear();
  for (const std::string& folder : folders) written_paths.push_back(path_in(folder, job));
  for (size_t i = 0; i < caught_signals.size(); ++i) {
    former_handlers[i] = std::signal(caught_signals[i], remove_and_die);
    if (former_handlers[i] == SIG_IGN) std::signal(caught_signals[i], SIG_IGN);
  }
  wire::Message fields{leader.secret, leader.host, std::to_string(leader.port)};
  fields.insert(fields.end(), leader.addresses.begin(), leader.addresses.end());
  for (const std::string& path : written_paths) {
    try {
      write_private(path, wire::pack(fields));
    } catch (const Failure& failure) {
      problems_.emplace_back(failure.what());
    }
  }
}

RendezvousFile::~RendezvousFile() {
  remove_written();
  for (size_t i = 0; i < caught_signals.size(); ++i)
    std::signal(caught_signals[i], former_handlers[i]);
}

std::vector<LeaderAddress> read_rendezvous_files(const std::vector<std::string>& folders,
                                                 const std::string& job) {
  std::vector<LeaderAddress> found;
  for (const std::string& folder : folders) {
    // NFS remembers for up to a minute that a file was absent. Opening its folder makes it ask
    // again.
    const Descriptor refresh(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    const auto leader = read_rendezvous_file(path_in(folder, job));
    if (leader && (found.empty() || found.back().secret != leader->secret))
      found.push_back(*leader);
  }
  return found;
}

}  // namespace gpulaunch
