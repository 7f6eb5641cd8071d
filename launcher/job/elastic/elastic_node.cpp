#include "launcher/job/elastic/elastic_node.hpp"

#include <sys/socket.h>

#include <array>
#include <thread>
#include <utility>

#include "launcher/cluster/heartbeat.hpp"
#include "launcher/job/elastic/coordinator.hpp"
#include "launcher/job/job.hpp"
#include "launcher/system/finding_text.hpp"
#include "launcher/system/notices.hpp"
#include "launcher/system/process/accounts.hpp"
#include "launcher/system/process/process_tree.hpp"
#include "launcher/system/secret.hpp"

namespace gpulaunch {
namespace {

using namespace std::chrono_literals;

/// On a thread, since node 0's agent may block on its driver for minutes.
struct HostedCoordinator {
  JobRequest request;
  EventLoop loop;
  NodePool pool{loop};
};

class ElasticNode {
 public:
  ElasticNode(const JobRequest& request, const Role& role)
      : request_(request), role_(role), rendezvous_(begin_rendezvous(request, role)) {}
  ElasticNode(const ElasticNode&) = delete;
  ElasticNode& operator=(const ElasticNode&) = delete;
  ~ElasticNode() {
    if (thread_.joinable())
      order_ && order_->kind == Order::Kind::end ? thread_.join() : thread_.detach();
  }

  int run(NodeCounts counts) {
    if (rendezvous_.leader || rendezvous_.index != 0 || !host_coordinator(counts)) join();
    while (true) {
      loop_.run_until([this] { return order_ || end_; });
      cluster_.reset();
      if (order_ && is_last(*order_)) return finish(*order_);
      if (end_) return give_up(*end_);
      const Order order = std::exchange(order_, std::nullopt).value_or(Order{});
      const NodeReport report = carry_out(order);
      // The guard has been killed, so this node counts as lost.
      if (report.signal == SIGKILL) return exit_status::signal_base + SIGKILL;
      channel_->send({"report", encode(report).compact()});
      // No coordinator is left to hear of it.
      if (report.signal != 0 && end_) return exit_status::signal_base + report.signal;
    }
  }

 private:
  static bool is_last(const Order& order) {
    return order.kind == Order::Kind::leave || order.kind == Order::Kind::end;
  }

  Channel::Handlers handlers() {
    return {[this](const wire::Message& message) { receive(message); },
            [this](int error) { lose_coordinator(error); }};
  }

  bool host_coordinator(NodeCounts counts) {
    if (!rendezvous_.endpoint) rendezvous_.secret = random_token();
    const auto hosted = std::make_shared<HostedCoordinator>();
    hosted->request = request_;
    if (!hosted->pool.open(rendezvous_)) return false;
    std::array<int, 2> ends{};
    if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
      throw_errno("connect to the coordinator");
    const auto connect = [](EventLoop& loop, int end) {
      return std::make_unique<Channel>(loop, Descriptor(end), wire::largest_frame_bytes);
    };
    hosted->pool.admit(0, {connect(hosted->loop, ends[0]), own_host_name()});
    channel_ = connect(loop_, ends[1]);
    keep_alive(loop_, *channel_, rendezvous_.link_timeout, handlers());
    const AllSignalsBlocked blocked;
    thread_ = std::thread([hosted, counts] {
      Coordinator(hosted->loop, hosted->pool, hosted->request, counts, nullptr).run();
    });
    return true;
  }

  void join() {
    if (!rendezvous_.leader) rendezvous_.index = std::max(rendezvous_.index, 1);
    Link link = join_leader(loop_, rendezvous_, handlers());
    channel_ = std::move(link.channel);
    if (!link.secret.empty()) rendezvous_.secret = link.secret;
  }

  [[nodiscard]] bool speaks() const { return thread_.joinable() || role_.has_own_log; }

  void receive(const wire::Message& message) {
    if (message[0] == "order") {
      order_ = decode_text<Order>(wire::text_at(message, 1));
      stop_.reset();
      if (is_last(*order_)) interrupt({});
    } else if (message[0] == "stop") {
      interrupt({});
    } else if (message[0] == "signalled" && !thread_.joinable()) {
      end_ = signalled_agent("node 0", message, {});
      interrupt(*end_);
    } else if (message[0] == "note" && speaks()) {
      const auto findings = decode_text<Findings>(wire::text_at(message, 2));
      tell_from_this_node(format_findings(findings, wants_colour(STDERR_FILENO)) +
                          wire::text_at(message, 1));
    }
  }

  void lose_coordinator(int error) {
    has_lost_coordinator_ = true;
    if (end_ || (order_ && is_last(*order_))) return;
    // Other ranks may be about to start in their place, so they get no grace.
    walk_descendants(::getpid(), [](const ProcessInfo& process) {
      ::kill(process.pid, SIGKILL);
      return true;
    });
    const std::string who = rendezvous_.leader ? rendezvous_.leader->host : "node 0";
    Finding lost = lost_agent(who, error, rendezvous_.link_timeout);
    lost.evidence.emplace_back(
        "the job cannot go on here: that gpulaunch coordinates it, and no other can take over");
    lost.fix =
        "if it has died, start the job again on every node; if it has only lost this node, "
        "start this one again";
    end_ = Abort{.findings = {lost}};
    interrupt(*end_);
  }

  /// Ends the order in hand.
  void interrupt(const Abort& reason) {
    if (!stop_) stop_ = reason;
    if (cluster_) {
      cluster_->abort(reason);
    } else if (is_forming_) {
      cancellation_ = loop_.after({}, [reason] { throw Refusal(reason.findings, reason.status); });
    }
  }

  void form_cluster(const Order& order) {
    Rendezvous members = rendezvous_;
    members.index = order.index;
    members.size = order.size;
    members.any_index = false;
    members.noun = "node";
    members.job = order.cluster_name;
    members.shape.clear();
    members.expected_hosts.clear();
    members.join_timeout = 2 * members.link_timeout + 10s;
    members.on_long_wait = nullptr;
    members.leader = order.leader;
    if (members.leader) members.leader->secret = members.secret;
    members.on_listening = [this](const LeaderAddress& address) {
      channel_->send({"listening", encode(address).compact()});
    };
    if (stop_) throw Refusal(stop_->findings, stop_->status);
    is_forming_ = true;
    cluster_.emplace(members, &loop_);
    cancellation_.reset();
    if (stop_) cluster_->abort(*stop_);
  }

  void take_history(const Order& order) {
    record_.bad.add(order.history.bad);
    if (!order.writes_report) return;
    record_.started = order.history.started;
    record_.elapsed = order.history.elapsed;
    record_.attempts = order.history.attempts;
    record_.lost_s = order.history.lost_s;
    add_findings(record_, order.history.findings);
  }

  NodeReport carry_out(const Order& order) {
    take_history(order);
    NodeReport report;
    AttemptEvents events;
    JobRecord record = record_;
    try {
      form_cluster(order);
      report.attempt = take_part(order, events, record);
      if (order.index == 0) report.findings = record.findings;
    } catch (const Refusal& refusal) {
      const Abort reason = abort_cluster(refusal);
      report.status = reason.status;
      report.findings = reason.findings;
      if (refusal.findings().empty() && refusal.status() > exit_status::signal_base)
        events.signal = refusal.status() - exit_status::signal_base;
    } catch (const std::exception& failure) {
      report.status = exit_status::refused;
      report.findings =
          abort_cluster(Refusal(Finding{.id = "launcher-failed", .summary = failure.what()}))
              .findings;
    }
    is_forming_ = false;
    cancellation_.reset();
    report.signal = events.signal;
    report.bad = record.bad;
    if (events.failed) report.since_failure_s = to_seconds(Clock::now() - *events.failed);
    if (order.kind == Order::Kind::work) record_ = std::move(record);
    return report;
  }

  Abort abort_cluster(const Refusal& refusal) {
    if (!cluster_) return {refusal.status(), refusal.findings()};
    cluster_->abort(as_abort(refusal, *cluster_));
    return cluster_->aborted().value_or(Abort{});
  }

  /// Nothing for a check.
  std::optional<AttemptRecord> take_part(const Order& order, AttemptEvents& events,
                                         JobRecord& record) {
    const bool works = order.kind == Order::Kind::work;
    silence_notices(!works || order.index != 0);
    JobRequest request = request_;
    request.identity.run_id = order.run_id;
    request.cluster.nodes = order.size;
    if (order.ranks) request.cluster.ranks_per_node = order.ranks;
    Role role = role_;
    if (!works) {
      request.plan.ranks.reset();
      request.output = {};
      request.timeout.reset();
      role.has_own_log = false;
    }
    const Agent agent{request, role, cluster_.value(), step_timeout_of(request)};
    if (!job_) channel_->send({"name", job_.emplace(request).host()});
    job_->deadline.reset();
    if (order.time_left_s) job_->deadline = Clock::now() + from_seconds(*order.time_left_s);
    job_->prepare(agent, order.attempt, record);
    if (!works) return std::nullopt;

    if (order.writes_report) Recorder(request.report, record).checkpoint();
    events.on_start = [this](const Plan& plan) {
      channel_->send({"running", std::to_string(plan.ranks.size())});
    };
    return job_->run(agent, order.attempt, events, record);
  }

  int finish(const Order& order) {
    take_history(order);
    const bool waits = order.kind == Order::Kind::end && !order.writes_report && role_.task;
    if (waits) loop_.run_until([this] { return has_lost_coordinator_; }, 45s);
    Recorder recorder(order.writes_report ? request_.report : std::nullopt, record_);
    try {
      return recorder.around([&] {
        record_findings(record_.findings, record_.gpu_use);
        if (order.findings.empty()) return order.status;
        throw Refusal(order.findings, order.status);
      });
    } catch (const Refusal&) {
      silence_notices(false);
      if (speaks()) throw;
      return order.status;
    }
  }

  int give_up(const Abort& end) {
    silence_notices(false);
    // Tasks share one log.
    if (speaks() || rendezvous_.index == 1) throw Refusal(end.findings, end.status);
    return end.status;
  }

  const JobRequest& request_;
  const Role& role_;
  Rendezvous rendezvous_;
  EventLoop loop_;
  std::thread thread_;
  std::unique_ptr<Channel> channel_;
  JobRecord record_ = new_record(request_);
  std::optional<AgentJob> job_;
  std::optional<Cluster> cluster_;  // It stays until the next order, so that no peer takes a loss.
  std::optional<Order> order_;
  std::optional<Abort> stop_;  // Of the order in hand.
  std::optional<Abort> end_;   // One that is not by order.
  bool has_lost_coordinator_ = false;
  bool is_forming_ = false;
  EventLoop::Handle cancellation_;
};

}  // namespace

int run_elastic_node(const JobRequest& request, const Role& role, NodeCounts counts) {
  return ElasticNode(request, role).run(counts);
}

}  // namespace gpulaunch
