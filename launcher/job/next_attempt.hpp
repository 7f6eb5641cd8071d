#pragma once

#include <optional>
#include <string>
#include <vector>

#include "launcher/model/job_record.hpp"

namespace gpulaunch {

/// When a job that has failed starts again.
struct RestartPolicy {
  std::optional<int> limit;  // --max-restarts
  // --restart-on
  bool on_any = true;
  bool on_machine = false;
  bool on_hang = false;
  std::vector<int> statuses;

  bool is_elastic = false;      // With no `limit`, it goes on for as long as it has the parts.
  bool knows_progress = false;  // --progress
};

/// Reads --restart-on. Throws Failure with what it must be.
void read_restart_causes(std::string_view text, RestartPolicy& policy);

/// One start of the user's program, before it is made.
struct Attempt {
  int number = 0;           // From 0.
  int restarts = 0;         // Those so far that count toward the limit.
  bool keeps_gpus = false;  // Those of the attempt before. Otherwise the job is placed afresh.
  /// How many attempts in a row have just failed in this way, with no progress.
  int repeats = 0;
  std::string failure;
};

void describe(Fields& field, Attempt& attempt);

/// A signal from the user, the time limit and a closed pipe are no failures: they all mean that the
/// job is not wanted.
bool has_failed(const Outcome& outcome);
/// Whether the job would go on if a GPU failed in this attempt.
bool outlives_gpu(const RestartPolicy& policy, const Attempt& attempt);

struct Next {
  std::optional<Attempt> attempt;  // Nothing if the job is over.
  std::string notice;              // Why it goes on, or why not though restarts are left.
  Findings findings;
};

void describe(Fields& field, Next& next);

Next decide_next(const RestartPolicy& policy, const Attempt& attempt, const AttemptRecord& ended);

}  // namespace gpulaunch
