#pragma once

// What is kept of each job, for `gpulaunch jobs`. docs/jobs.md has the format.

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "launcher/model/gpu_use.hpp"
#include "launcher/model/words.hpp"
#include "runtime/base/descriptor.hpp"

namespace gpulaunch {

inline constexpr int job_file_format = 1;

enum class JobPhase { waiting, running, succeeded, failed, stopped, lost };
std::span<const std::string_view> enum_names(JobPhase phase);

/// A job's file is lines of JSON, each with some of these members. A later line wins.
struct JobEntry {
  std::optional<int> format;
  std::optional<std::string> name;
  std::optional<Words> command;
  std::optional<std::string> folder;
  std::optional<std::string> commit;
  std::optional<int> pid;
  std::optional<std::string> process;  // Tells that process from any other with its pid.
  std::optional<bool> detached;
  std::optional<bool> simulated;
  std::optional<int64_t> submitted;  // Times are seconds since 1970.
  std::optional<int64_t> started;
  std::optional<int64_t> ended;
  std::optional<JobPhase> state;
  std::optional<std::string> waits_for;
  std::optional<int> status;
  std::optional<std::vector<Device>> gpus;
  std::optional<int> ranks;  // 0 where the program starts its own.
  std::optional<bool> tagged;
  std::optional<std::string> stacks_address;
  std::optional<int64_t> launch_bytes;  // Of its output: gpulaunch's words before the program's.
  std::optional<Findings> findings;
  std::optional<std::vector<GpuUse>> gpu_use;

  [[nodiscard]] bool is_active() const {
    return state == JobPhase::waiting || state == JobPhase::running;
  }
};

void describe(Fields& field, JobEntry& entry);

/// Empty if that process has ended. Never the same for two processes, even over a reboot.
std::string identify_process(int pid);

/// This user's jobs on this host.
class JobFolder {
 public:
  /// Touches no file.
  explicit JobFolder(const Environment& env);

  struct Created {
    int id = 0;
    Descriptor file;
  };
  /// The file of the next number, for appending. Throws Failure.
  [[nodiscard]] Created create() const;

  /// Newest first. Throws Failure if the folder is there but cannot be read.
  [[nodiscard]] std::vector<int> ids() const;
  /// Nothing if there is no such job, or its first line is not written yet. An active job whose
  /// gpulaunch has gone reads `lost`.
  [[nodiscard]] std::optional<JobEntry> read(int id, bool with_findings = false) const;
  [[nodiscard]] std::string output_path(int id) const;
  /// Removes the ended jobs beyond the bounds on their number. Throws Failure.
  void limit_count() const;
  /// Removes the oldest ended jobs with output, while they have more of it than the bound.
  void limit_output() const;

 private:
  struct Listing {
    std::vector<int> ids;  // Newest first, as are those with output.
    std::vector<int> with_output;
  };
  [[nodiscard]] Listing list() const;
  [[nodiscard]] std::string record_path(int id) const;
  void make_folder() const;
  bool remove_if_ended(int id) const;

  std::string home_;  // If the folder is in it by default.
  std::string path_;  // Empty if there is no home.
};

}  // namespace gpulaunch
