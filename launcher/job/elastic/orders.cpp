#include "launcher/job/elastic/orders.hpp"

#include "runtime/json/codec.hpp"

namespace gpulaunch {

void describe(Fields& field, Order& order) {
  JobRecord& history = order.history;
  double elapsed_s = to_seconds(history.elapsed);
  field("kind", order.kind);
  field("started", history.started);
  field("elapsed_s", elapsed_s);
  field("earlier_findings", history.findings);
  field("attempts", history.attempts);
  field("bad", history.bad);
  field("lost_s", history.lost_s);
  field("writes_report", order.writes_report);
  field("ranks", order.ranks);
  field("attempt", order.attempt);
  field("index", order.index);
  field("size", order.size);
  field("cluster_name", order.cluster_name);
  field("leader", order.leader);
  field("run_id", order.run_id);
  field("time_left_s", order.time_left_s);
  field("status", order.status);
  field("findings", order.findings);
  if (field.source() != nullptr) history.elapsed = from_seconds(elapsed_s);
}

void describe(Fields& field, NodeReport& report) {
  field("attempt", report.attempt);
  field("status", report.status);
  field("findings", report.findings);
  field("signal", report.signal);
  field("bad", report.bad);
  field("since_failure_s", report.since_failure_s);
}

void describe(Fields& field, StepEnvironment& step) {
  field("coordinator", step.coordinator);
  field("secret", step.secret);
  field("job", step.job);
  field("hosts", step.hosts);
  field("numbers", step.numbers);
}

}  // namespace gpulaunch
