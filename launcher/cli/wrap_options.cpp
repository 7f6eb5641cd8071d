// Whether a program is run once to start its own workers, and on how many GPUs.

#include <fmt/core.h>

#include <algorithm>

#include "launcher/cli/job_options.hpp"
#include "launcher/decide/placement/mask_advice.hpp"
#include "launcher/job/observed.hpp"
#include "launcher/observe/program/launchers/launchers.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {
namespace {

bool should_wrap(const JobRequest& job, const ProgramFacts& program) {
  const ClusterRequest& cluster = job.cluster;
  const bool has_nodes = cluster.hosts || cluster.hostfile || cluster.nodes > 1;
  if (!job.wrap) {
    // With --gpus-per-rank, the user has said which processes gpulaunch is to start.
    return program.launcher && !program.launcher->goes_outside && !has_nodes &&
           job.plan.gpus_per_rank == 1 &&
           std::ranges::count(job.skipped_ids, "nested-launcher") == 0;
  }
  const bool has_copies =
      job.plan.gpus_per_rank != 1 && (job.plan.ranks > 1 || cluster.ranks_per_node > 1);
  if (*job.wrap && (has_nodes || has_copies)) {
    reject_usage(
        "--wrap runs the program once, on this node, but the other options ask for several",
        "count its GPUs with -n alone; for several nodes, start gpulaunch --wrap on each");
  }
  return *job.wrap;
}

std::string gpu_count(int gpus) { return count_of(static_cast<size_t>(gpus), "GPU"); }

/// Holds the user's count against the line's. It may be higher, as for a GPU that only generates.
Findings compare_counts(int asked, const LaunchLine& line, const PlanRequest& plan) {
  const bool is_named = line.named && !line.named->are_excluded;
  const auto fixed = is_named ? std::optional(static_cast<int>(line.named->ids.size())) : line.gpus;
  const std::string source = is_named ? line.named->by : line.count_source();
  const Fix without_count = Fix::this_command({}, {"-n", "--nproc-per-node"});
  const int needed = fixed.value_or(line.workers.value_or(0));
  const bool may_share = (plan.oversubscribe || line.may_use_cluster) && !is_named;
  if (asked < needed && !may_share) {
    throw Refusal(Finding{.id = "too-few-gpus",
                          .summary = fmt::format("-n gives {} {}, but it needs {} by {}",
                                                 line.launcher, gpu_count(asked), needed, source),
                          .fix = "change the line's count, or leave out -n: " + without_count});
  }
  if (!fixed || asked <= needed) return {};
  return {{.id = "gpus-unused",
           .severity = Severity::warning,
           .summary = fmt::format("-n asks for {}, but {} takes {} by {}", gpu_count(asked),
                                  line.launcher, needed, source),
           .evidence = {is_named ? "it can see no others, so only those are leased"
                                 : "the others are leased too, and the program may use them"},
           .fix = "change the line's count, or leave out -n: " + without_count}};
}

/// Leaves in `plan` a rank for each GPU that the line is to get.
Findings count_gpus(const LaunchLine& line, PlanRequest& plan) {
  Findings findings;
  if (plan.no_gpu) {
    if (!plan.ranks && line.workers > 0) plan.ranks = line.workers;
    return findings;
  }
  if (plan.gpus_per_rank != 1) {
    // One rank with these GPUs, in which the line may start what it likes.
    plan.ranks = plan.gpus_per_rank == all_gpus ? std::nullopt : std::optional(plan.gpus_per_rank);
    plan.gpus_per_rank = 1;
  } else if (plan.ranks) {
    findings = compare_counts(*plan.ranks, line, plan);
  } else if (line.gpus && plan.gpu_ids != "all") {
    const size_t listed = split_gpu_list(plan.gpu_ids.value_or("")).size();
    plan.ranks = std::max(*line.gpus, static_cast<int>(listed));
  }
  if (const auto& named = line.named) {
    const bool is_enough =
        named->are_excluded || std::ssize(named->ids) >= line.workers.value_or(0);
    if (!is_enough && !plan.oversubscribe && !line.may_use_cluster) {
      throw Refusal(
          Finding{.id = "too-few-gpus",
                  .summary = fmt::format("{} leaves {} {}, but it needs {} by {}", named->by,
                                         line.launcher, count_of(named->ids.size(), "GPU"),
                                         line.workers.value_or(0), line.count_source()),
                  .fix = "make them agree, or do without " + named->by});
    }
    plan.ranks.reset();
    if (!named->are_excluded && !named->ids.empty()) plan.ranks = std::ssize(named->ids);
  }
  return findings;
}

// Whether that line of the script will be reached cannot be told, so nothing is leased by it.
Findings check_scripted_line(const ProgramFacts& program) {
  if (!program.hidden_launcher) return {};
  const LaunchLine line = read_launch_line(*program.hidden_launcher, program.env);
  if (!line.named) return {};
  return {{.id = "mask-overridden",
           .severity = Severity::warning,
           .summary = fmt::format("with {}, {} in the script takes GPUs that may not be this job's",
                                  line.named->by, line.launcher),
           .fix = "do without " + line.named->by +
                  "; or put gpulaunch before that line, in the script"}};
}

void settle_port(LaunchLine& line, JobIdentity& identity) {
  if (identity.master_port != 0 && line.takes_master_port && !line.spans_nodes) {
    line.ports = {{identity.master_port, "--master-port", true}};
    return;
  }
  const auto own = std::ranges::find(line.ports, true, &FixedPort::is_variable);
  if (own != line.ports.end()) identity.master_port = own->number;
}

}  // namespace

void add_wrap_options(Options& options, JobRequest& request) {
  options.group("Placement");
  options.flag(
      "--wrap",
      "The program starts its own workers: run it once, on all of the job's GPUs, which -n "
      "counts. It is the default for accelerate, deepspeed, vLLM and the like.",
      request.wrap);
  options.flag("--no-wrap", "Start the program once for each rank, even if it is such a launcher.",
               request.wrap, false);
}

IgnoreRules settle_wrapping(const Invocation& invocation, JobRequest& job, IgnoreRules rules) {
  reject_own_options_after_torchrun(job.argv);
  Environment env = current_environment();
  for (const std::string& entry : job.cluster.exports) {
    const size_t equals = entry.find('=');
    if (equals != std::string::npos) env[entry.substr(0, equals)] = entry.substr(equals + 1);
  }
  if (job.argv.empty() && !job.wrap) return rules;
  const ProgramFacts& program = program_of(job, env);
  if (!should_wrap(job, program)) return rules;

  PlanRequest& plan = job.plan;
  LaunchLine& line = plan.wrapped.emplace(read_launch_line(program));
  if (!plan.ranks) plan.ranks = job.cluster.ranks_per_node;
  job.cluster.ranks_per_node.reset();
  job.cluster.node_rank.reset();
  // Other nodes, and other tasks of srun, are the line's business.
  job.cluster.standalone = job.cluster.without_mpi = true;
  if (line.needs_no_gpu && !plan.ranks && !plan.gpu_ids && plan.gpus_per_rank == 1)
    plan.no_gpu = true;
  Findings findings = count_gpus(line, plan);
  append(findings, check_scripted_line(program));
  warn_of_command_line(job, findings);
  settle_port(line, job.identity);

  // DeepSpeed, SGLang and older vLLM fail on UUIDs. Docker numbers a container's GPUs anew.
  const bool in_docker = program.container_command && program.container_command->is_docker();
  if (!in_docker && std::ranges::count(invocation.typed, "--mask-format", &Setting::name) == 0)
    plan.mask_format = MaskFormat::index;
  plan.visible = Visibility::all;
  job.output.tag.reset();
  const bool shows_output = !job.output.shown_ranks || !job.output.shown_ranks->empty();
  if (shows_output) job.output.shown_ranks.reset();
  job.profile.ranks.reset();
  const IgnoreRules own{
      {true, "--visible=own --visible=rotate --tag --profile-ranks --node-rank",
       "on a program that starts its own workers"},
      {shows_output, "--show-ranks", "on a program that starts its own workers"},
      {!line.takes_master_port || line.spans_nodes, "--master-port",
       "on this launcher, whose own options set its port"},
  };
  rules.insert(rules.end(), own.begin(), own.end());
  return rules;
}

}  // namespace gpulaunch
