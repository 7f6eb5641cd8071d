#pragma once

// How the leader tells those on other nodes where it listens: a file in a folder that they
// share. Only its owner can read it, so it also carries the job's secret.

#include <optional>
#include <string>
#include <vector>

#include "runtime/base/environment.hpp"

namespace gpulaunch {

struct LeaderAddress {
  std::string secret;
  std::string host;
  int port = 0;
  std::vector<std::string> addresses;  // The likeliest first.
};

class Fields;
/// Without the secret.
void describe(Fields& field, LeaderAddress& leader);

/// GPULAUNCH_RENDEZVOUS_DIR, or else the home and working folders.
std::vector<std::string> rendezvous_folders(const Environment& env);

/// Keeps the file in each folder that takes it, until it is dropped or a signal ends the process.
/// One exists at a time.
class RendezvousFile {
 public:
  RendezvousFile(const std::vector<std::string>& folders, const std::string& job,
                 const LeaderAddress& leader);
  RendezvousFile(const RendezvousFile&) = delete;
  RendezvousFile& operator=(const RendezvousFile&) = delete;
  ~RendezvousFile();

  /// Why a folder did not take it, a line each.
  [[nodiscard]] const std::vector<std::string>& problems() const { return problems_; }

 private:
  std::vector<std::string> problems_;
};

/// Those for this job that are this user's own. Any of them may be stale.
std::vector<LeaderAddress> read_rendezvous_files(const std::vector<std::string>& folders,
                                                 const std::string& job);

}  // namespace gpulaunch
