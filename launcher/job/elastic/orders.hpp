#pragma once

// An elastic job has a coordinator, which outlives its attempts. Every node stays connected to it.
// For each attempt it chooses the members, and those form a Cluster of their own.
//
//   coordinator: "order" ORDER  |  "stop"  |  "note" TEXT FINDINGS
//   node:        "name" HOST  |  "listening" ADDRESS  |  "running" RANKS  |  "report" REPORT

#include <optional>
#include <string>
#include <vector>

#include "launcher/cluster/rendezvous_file.hpp"
#include "launcher/job/next_attempt.hpp"

namespace gpulaunch {

struct Order {
  enum class Kind {
    check,  // Verify this node alone.
    work,   // Take part in an attempt.
    leave,  // Exit: the job goes on without this node, or with it in another step.
    end,    // The job is over.
  } kind{};
  /// Of the job's record, what outlasts a leader. Only `bad` is sent to all.
  JobRecord history;
  bool writes_report = false;
  std::optional<int> ranks;  // On this node.

  // For work.
  Attempt attempt;
  int index = 0;
  int size = 1;
  std::string cluster_name;
  std::optional<LeaderAddress> leader;
  std::string run_id;
  std::optional<double> time_left_s;

  // To leave or end.
  int status = 0;
  Findings findings;
};

/// What came of an order to check or to work.
struct NodeReport {
  std::optional<AttemptRecord> attempt;  // If the members came to one verdict on it.
  int status = 0;                        // Else of the refusal.
  Findings findings;                     // The refusal's, or those that the leader has told.
  int signal = 0;                        // That this node itself has had.
  BadParts bad;
  double since_failure_s = 0;
};

void describe(Fields& field, Order& order);
void describe(Fields& field, NodeReport& report);

/// What the hand-over tells a step's tasks, in coordinator_variable.
struct StepEnvironment {
  LeaderAddress coordinator;
  std::string secret;
  std::string job;
  std::vector<std::string> hosts;  // In the order of the tasks,
  std::vector<int> numbers;        // with the numbers that they keep from step to step.
};

void describe(Fields& field, StepEnvironment& step);

}  // namespace gpulaunch
