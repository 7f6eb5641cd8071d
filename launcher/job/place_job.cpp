#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <thread>
#include <utility>

#include "launcher/decide/checks/checks.hpp"
#include "launcher/decide/placement/place.hpp"
#include "launcher/job/assignment.hpp"
#include "launcher/job/fixed_ports.hpp"
#include "launcher/job/job_checks.hpp"
#include "launcher/observe/program/needs.hpp"
#include "launcher/system/leases/waiter.hpp"
#include "launcher/system/notices.hpp"
#include "launcher/system/process/accounts.hpp"
#include "launcher/system/secret.hpp"
#include "launcher/system/supervisor/guard.hpp"
#include "runtime/base/files.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {
namespace {

using namespace std::chrono_literals;
using State = AgentPlan::State;

/// The leader's answer to one agent's plan.
struct PlacementVerdict {
  State worst{};
  bool waits = false;    // The leader's --wait counts, whatever the others were given.
  bool is_late = false;  // --wait-timeout has passed.
  int first_rank = 0;
  int world_size = 0;
  uint64_t arrival = 0;  // Its place in line, if it begins to wait now.
};

void describe(Fields& field, PlacementVerdict& verdict) {
  field("worst", verdict.worst);
  field("waits", verdict.waits);
  field("is_late", verdict.is_late);
  field("first_rank", verdict.first_rank);
  field("world_size", verdict.world_size);
  field("arrival", verdict.arrival);
}

std::optional<int> nccl_version_code(const NcclChoice& nccl) {
  const std::string* version = known(nccl.copy.version);
  if (!nccl.sure || version == nullptr) return std::nullopt;
  const auto parts = split(*version, '.');
  int code = 0;
  for (size_t i = 0; i < 3; ++i) {
    code = code * 100 + (i < parts.size() ? parse_integer<int>(parts[i]).value_or(0) : 0);
  }
  return code;
}

PlanRequest plan_request(const JobRequest& request, const ProgramFacts& program) {
  PlanRequest wanted = request.plan;
  if (request.cluster.ranks_per_node) wanted.ranks_option = "--nproc-per-node";
  if (wanted.needs_all_visible.empty())
    wanted.needs_all_visible = program.torch_import.value_or("");
  wanted.waits = request.wait;
  wanted.nccl_version = nccl_version_code(program.nccl);
  return wanted;
}

std::vector<Lease> leases_for(const Plan& plan, const JobRequest& request) {
  std::map<std::string, std::vector<int>> ranks_by_uuid;
  for (const RankPlan& rank : plan.ranks) {
    for (const Device& gpu : rank.gpus) ranks_by_uuid[gpu.uuid].push_back(rank.rank);
  }
  std::vector<Lease> wanted;
  wanted.reserve(ranks_by_uuid.size());
  for (const auto& [uuid, ranks] : ranks_by_uuid) {
    wanted.push_back({.uuid = uuid,
                      .pid = guard_pid(),
                      .ranks = format_ranges(ranks),
                      .command = shell_command(request.argv)});
  }
  return wanted;
}

std::string shared_options(const JobRequest& request, bool simulated) {
  const VerifyLevel level = request.verify.level;
  return fmt::format("{}{}{} --verify {} --max-restarts {}{}", request.command,
                     request.plan.ranks ? fmt::format(" -n {}", *request.plan.ranks) : "",
                     request.plan.no_gpu ? " --no-gpu" : "",
                     enum_names(level)[static_cast<size_t>(level)], request.identity.max_restarts,
                     simulated ? " --simulate" : "");
}

/// Agents that placed their ranks apart, as on one host by hand, may have chosen the same GPU.
Findings find_shared_gpus(const std::vector<AgentPlan>& parts) {
  std::map<std::pair<std::string, std::string>, std::pair<int, int>> holders;  // Node and rank.
  for (const AgentPlan& part : parts) {
    for (const RankPlan& rank : part.plan.ranks) {
      for (const Device& gpu : rank.gpus) {
        const auto [node, first] =
            holders.try_emplace({rank.host, gpu.uuid}, part.node_rank, rank.rank).first->second;
        if (node == part.node_rank) continue;
        return {
            {.id = "nodes-disagree",
             .summary = fmt::format("ranks {} and {} would both take {} on {}", first, rank.rank,
                                    gpu.uuid, rank.host),
             .evidence = {fmt::format("nodes {} and {} are one machine", node, part.node_rank)},
             .fix =
                 "give each its own GPUs with --gpu-ids, or start gpulaunch once on that machine"}};
      }
    }
  }
  return {};
}

std::set<std::string> gpus_of(const std::vector<Lease>& leases) {
  std::set<std::string> uuids;
  for (const Lease& lease : leases) uuids.insert(lease.uuid);
  return uuids;
}

/// Places a job in rounds. In each, the agents offer their GPUs, the leader assigns the ranks, each
/// agent places and leases its own, and the leader says whether that will do.
class Placer {
 public:
  Placer(const Agent& agent, Observed seen, Leases& leases, Reservation reservation,
         const JobWait& wait)
      : agent_(agent),
        seen_(std::move(seen)),
        leases_(leases),
        reservation_(reservation),
        wait_(wait) {}

  Placement run() {
    // Until the ranks are assigned, this node's part is unknown, so this errs towards waiting.
    if (reservation_ == Reservation::lease && seen_.met_check && lacks_idle_gpus()) {
      wait_for_check();
      seen_.machine = machine_of(request_, seen_.env, ProbeDepth::quick);
    }
    while (true) {
      // Read first, so that the end of a lease during this round is not missed.
      const std::set<std::string> taken =
          request_.wait ? gpus_of(leases_of_others()) : std::set<std::string>{};
      const AgentAssignment assignment = agent_.scatter(assign());
      const AgentPlan own = place(assignment);
      std::vector<AgentPlan> parts = agent_.gather(own, "placing its ranks");
      const PlacementVerdict verdict = agent_.scatter(judge(parts));
      const bool is_final = !verdict.waits && verdict.worst != State::overtaken;
      Placement placed{{}, request_.identity, assignment.peer, own.plan, {}, std::move(parts)};
      placed.seen = is_final ? std::exchange(seen_, {}) : seen_;
      if (is_final) return conclude(std::move(placed), assignment, verdict);
      const bool begins_to_wait = verdict.waits && !waiter_;
      if (begins_to_wait) join_line(verdict.arrival);
      if (begins_to_wait || (verdict.waits && verdict.is_late))
        explain_wait(gather_findings(agent_, placed.findings()), verdict.is_late);
      if (begins_to_wait) tell_place();
      pause(own.state, taken);
    }
  }

 private:
  [[nodiscard]] std::vector<Lease> leases_of_others() const {
    std::vector<std::string> uuids;
    for (const Gpu& gpu : seen_.machine.gpus) {
      uuids.push_back(gpu.uuid);
      for (const MigSlice& slice : gpu.mig_slices) uuids.push_back(slice.uuid);
    }
    std::vector<Lease> others = leases_.held_by_others(uuids);
    // Those that wait for a GPU of this job do not get it at a restart.
    std::erase_if(uuids, [&](const std::string& uuid) { return leases_.holds(uuid); });
    // A check of the node takes a moment, and must not fail because somebody waits.
    if (reservation_ != Reservation::node_check)
      std::ranges::move(waiters_ahead(leases_, uuids, waiter_), std::back_inserter(others));
    return others;
  }

  void join_line(uint64_t arrival) {
    for (const OfferedGpu& gpu : make_offer(0, seen_.machine, wanted_, {}, seen_.env).gpus)
      usable_.push_back(gpu.device.uuid);
    waiter_.emplace(leases_, usable_, arrival);
  }

  void tell_place() {
    if (!waiter_) return;
    const size_t place = place_in_line(waiters_ahead(leases_, usable_, waiter_));
    if (std::exchange(told_place_, place) == place) return;
    if (!request_.output.quiet)
      tell(fmt::format("gpulaunch: this job is number {} in line\n", place));
    record_waiting(awaited_at(place));
  }

  [[nodiscard]] bool lacks_idle_gpus() const {
    PlanRequest whole_grant = wanted_;
    whole_grant.ranks.reset();
    const Plan plan = place_ranks(seen_.machine, whole_grant, leases_of_others(), seen_.env);
    return !has_error(seen_.findings) && has_finding(plan.findings, "gpus-busy");
  }

  [[nodiscard]] AgentOffer offer() const {
    const Role& role = agent_.role;
    AgentOffer own{.node = std::to_string(agent_.cluster.index()),
                   .host = seen_.machine.hostname,
                   .address = agent_.cluster.own_address(),
                   .options = shared_options(request_, seen_.machine.simulated),
                   .failed = has_error(seen_.findings)};
    if (role.handed_over != "ranks") own.ranks_per_node = request_.cluster.ranks_per_node;
    if (role.task) {
      // Cloned machines share a name, and containers a kernel.
      own.node = fmt::format("{} {} {}", own.host, own_host_name(),
                             read_file("/proc/sys/kernel/random/boot_id").value_or(""));
      const bool fills_node = role.handed_over == "nodes" ||
                              (role.task->launcher == Launcher::srun && !seen_.program.mpi);
      if (!fills_node) own.ranks = 1;
    }
    if (own.failed || role.is_alone()) return own;  // No GPUs are to be divided.
    own.task = make_offer(0, seen_.machine, wanted_, leases_of_others(), seen_.env);
    const auto usable = std::ranges::count_if(own.task.gpus, [&](const OfferedGpu& gpu) {
      return gpu.holders.empty() || wanted_.allow_busy;
    });
    const int each = wanted_.gpus_per_rank;
    own.room = each == all_gpus ? 1 : static_cast<int>(usable) / each;
    return own;
  }

  [[nodiscard]] std::vector<AgentAssignment> assign() const {
    const std::optional<OuterTask>& task = agent_.role.task;
    const std::vector<AgentOffer> offers = agent_.gather(offer(), "reading its GPUs");
    if (!agent_.cluster.is_leader()) return {};
    auto assigned = assign_agents(offers, wanted_.ranks, task.has_value());
    const int nodes = assigned.front().nodes;
    const int asked = request_.cluster.nodes.value_or(nodes);
    if (asked == nodes || !task || !agent_.role.handed_over.empty()) return assigned;
    reject_usage(fmt::format("--nnodes is {}, but {} has started tasks on {}", asked, task->name,
                             count_of(static_cast<size_t>(nodes), "node")),
                 asked == 1 ? "leave it out; or add --standalone, and each task is a job of its own"
                            : fmt::format("--nnodes {}, or start tasks on {} nodes", nodes, asked));
  }

  [[nodiscard]] Plan choose_gpus(const AgentAssignment& assignment) const {
    PlanRequest own = wanted_;
    own.several_nodes = assignment.nodes > 1;
    if (!assignment.tasks.empty()) {
      Plan plan = place_tasks(assignment.tasks, seen_.machine, own, seen_.env);
      if (plan.ranks.empty()) return plan;
      const auto first = plan.ranks.begin() + assignment.first_task;
      plan.ranks = {first, first + assignment.ranks.value_or(1)};
      return plan;
    }
    own.ranks = assignment.ranks;
    if (assignment.nodes > 1 && !request_.cluster.ranks_per_node)
      own.ranks_option = wanted_.ranks ? "in place of -n, --nproc-per-node" : "--nproc-per-node";
    return place_ranks(seen_.machine, own, leases_of_others(), seen_.env);
  }

  AgentPlan place(const AgentAssignment& assignment) {
    AgentPlan own{.plan = {.simulated = seen_.machine.simulated},
                  .node_rank = assignment.node_rank};
    if (assignment.cancelled) return {State::failed, own.plan, own.node_rank};
    const bool leases = reservation_ != Reservation::none && !wanted_.no_gpu;
    const bool among_tasks = !assignment.tasks.empty();
    Plan& plan = own.plan;
    {
      // The lock makes choosing and taking one step. Tasks have chosen already, by their offers.
      const Descriptor lock = leases && !among_tasks ? leases_.lock() : Descriptor();
      plan = choose_gpus(assignment);
      plan.findings = apply_skips(plan.findings, request_.skipped_ids);
      const bool share =
          wanted_.allow_busy || (among_tasks ? plan.shares_gpus || wanted_.gpus_per_rank == all_gpus
                                             : last_state_ == State::overtaken);
      if (leases && !has_error(plan.findings) && !leases_.take(leases_for(plan, request_), share))
        own.state = State::overtaken;
    }
    const ProgramFacts& program = seen_.program;
    Findings more = check_frameworks(
        program, plan, read_package_versions(program, packages_that_parse_mask(program, plan)));
    if (leases_.note()) more.push_back(*leases_.note());
    append(more, check_mpi_program(agent_, program, plan.ranks.size()));
    append(plan.findings, apply_skips(more, request_.skipped_ids));
    if (has_error(plan.findings))
      own.state = only_needs_waiting(plan) ? State::busy : State::failed;
    if (own.state == State::busy && awaits_check_ && leases_.is_check_running())
      own.state = State::overtaken;
    return own;
  }

  /// Numbers the ranks in the order of their agents.
  std::vector<PlacementVerdict> judge(std::vector<AgentPlan>& parts) const {
    std::vector<PlacementVerdict> verdicts;
    PlacementVerdict all{.is_late = is_late(), .arrival = wait_.arrival};
    for (const AgentPlan& part : parts) {
      all.worst = std::max(all.worst, part.state);
      all.world_size += static_cast<int>(part.plan.ranks.size());
    }
    all.waits = all.worst == State::busy && request_.wait && reservation_ != Reservation::none;
    for (AgentPlan& part : parts) {
      verdicts.push_back(all);
      for (RankPlan& rank : part.plan.ranks) rank.rank = all.first_rank++;
    }
    return verdicts;
  }

  [[nodiscard]] Placement conclude(Placement placed, const AgentAssignment& assignment,
                                   const PlacementVerdict& verdict) const {
    JobIdentity& identity = placed.identity;
    identity.first_rank = verdict.first_rank;
    identity.world_size = verdict.world_size;
    identity.node_rank = assignment.node_rank;
    identity.nodes = assignment.nodes;
    if (identity.master_addr == JobIdentity{}.master_addr)
      identity.master_addr = agent_.cluster.leader_address();
    append(placed.plan.findings, find_shared_gpus(placed.parts));
    return with_variables(std::move(placed));
  }

  [[nodiscard]] bool is_late() const {
    return request_.wait_timeout && Clock::now() - wait_.start >= *request_.wait_timeout;
  }

  void explain_wait(Findings findings, bool has_run_out) const {
    const auto busy = std::ranges::find(findings, FindingId("gpus-busy"), &Finding::id);
    std::string text = fmt::format("gpulaunch: waiting for GPUs: {}\n", printable(busy->summary));
    if (has_run_out) {
      busy->summary += ", after a wait of " + format_duration(request_.wait_timeout.value_or(0s));
      throw Refusal(findings, exit_status::timeout);
    }
    for (const std::string& holder : busy->evidence) text += "  " + printable(holder) + '\n';
    if (!request_.output.quiet) tell(text);
  }

  /// A check that has hung holds a job up for a minute at most, each time that it is met.
  void wait_for_check() const {
    const TimePoint deadline =
        Clock::now() + std::min<Duration>(1min, request_.wait_timeout.value_or(1min));
    if (!request_.output.quiet) tell("gpulaunch: waiting for a check of this node to end\n");
    while (leases_.is_check_running() && Clock::now() < deadline) std::this_thread::sleep_for(20ms);
  }

  /// Collective: until another round may go better. A job that waits has no lease on any node, and
  /// the same place on all, so two of them cannot deadlock.
  void pause(State own, std::set<std::string> taken) {
    last_state_ = own;
    leases_.take({}, false);
    if (own == State::overtaken && awaits_check_ && leases_.is_check_running()) {
      wait_for_check();
      awaits_check_ = false;
    }
    // Leases are cheap to read, but other programs show only to the driver.
    const TimePoint next_probe = Clock::now() + 2s;
    while (own == State::busy && Clock::now() < next_probe && !is_late()) {
      tell_place();
      std::this_thread::sleep_for(20ms);
      const std::set<std::string> before = std::exchange(taken, gpus_of(leases_of_others()));
      if (!std::ranges::includes(taken, before)) break;
    }
    // Its user has suspended it, so it must not start. Other nodes would not wait that long.
    while (agent_.cluster.size() == 1 && is_stopped(guard_pid())) std::this_thread::sleep_for(20ms);
    // Of random length, so that two jobs that have each overtaken the other do not do so again.
    if (agent_.cluster.gather("", "releasing its GPUs", agent_.step_timeout).size() > 1)
      std::this_thread::sleep_for(parse_integer<int>(random_token().substr(0, 2), 16).value_or(0) *
                                  1ms);
    agent_.cluster.broadcast("", agent_.step_timeout);
    seen_.machine = machine_of(request_, seen_.env, ProbeDepth::quick);
  }

  const Agent& agent_;
  Observed seen_;
  Leases& leases_;
  Reservation reservation_;
  const JobRequest& request_ = agent_.request;
  PlanRequest wanted_ = plan_request(request_, seen_.program);
  bool awaits_check_ = reservation_ == Reservation::lease;
  State last_state_ = State::placed;
  const JobWait& wait_;
  std::vector<std::string> usable_;  // The GPUs that it waits for.
  std::optional<Waiter> waiter_;
  size_t told_place_ = 0;
};

}  // namespace

Placement place_job(const Agent& agent, const Observed& seen, Leases& leases,
                    Reservation reservation) {
  JobWait wait;
  Placement placed = Placer(agent, seen, leases, reservation, wait).run();
  while (!settle_fixed_ports(agent.request, placed, leases, reservation, wait)) {
    placed.seen.machine = machine_of(agent.request, seen.env, ProbeDepth::quick);
    placed = Placer(agent, placed.seen, leases, reservation, wait).run();
  }
  return placed;
}

Placement place_alone(const JobRequest& request, const Observed& seen, Leases& leases,
                      Reservation reservation) {
  Cluster cluster;
  return place_job({request, Role{}, cluster}, seen, leases, reservation);
}

}  // namespace gpulaunch
