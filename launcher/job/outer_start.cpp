#include "launcher/job/outer_start.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "launcher/cluster/host_list.hpp"
#include "launcher/job/job_checks.hpp"
#include "launcher/system/notices.hpp"
#include "launcher/system/process/accounts.hpp"
#include "launcher/system/process/installation.hpp"
#include "launcher/system/process/spawn.hpp"
#include "runtime/base/files.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {
namespace {

std::vector<HostSlots> read_hosts(const ClusterRequest& request) {
  try {
    if (request.hosts) return parse_hosts(*request.hosts);
    if (!request.hostfile) return {};
    const auto text = read_file(*request.hostfile);
    if (!text) throw Failure(describe_errno());
    return parse_hostfile(*text);
  } catch (const Failure& failure) {
    if (request.hosts) {
      reject_usage(fmt::format("--hosts cannot be read: {}", failure.what()),
                   "--hosts a,b or, with the ranks of each, a:4,b:2");
    }
    reject_usage(fmt::format("--hostfile {} cannot be read: {}", request.hostfile.value_or(""),
                             failure.what()),
                 "give a file with a line for each node: NAME, or NAME slots=4");
  }
}

int count_local_ranks(JobRequest request) {
  request.plan.allow_busy = true;
  const Observed seen = observe(request);
  Leases leases(seen.env);
  const Placement placed = place_alone(request, seen, leases, Reservation::none);
  if (has_error(placed.findings())) throw Refusal(placed.findings());
  return static_cast<int>(placed.plan.ranks.size());
}

[[noreturn]] void become(const HandOver& hand_over) {
  std::vector<std::string> variables;
  for (const auto& [name, value] : hand_over.env)
    variables.push_back(fmt::format("{}={}", name, value));
  const auto pointers_to = [](std::vector<std::string>& words) {
    std::vector<char*> pointers(words.size() + 1);
    std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
    return pointers;
  };
  std::vector<std::string> argv = hand_over.argv;
  ::execve(argv.front().c_str(), pointers_to(argv).data(), pointers_to(variables).data());
  const int error = errno;
  throw_errno("start " + argv.front(), error);
}

}  // namespace

void reject_detach(const std::string& launcher) {
  reject_usage(fmt::format("--detach cannot put a job in the background that {} starts", launcher),
               "use sbatch, or nohup: it is recorded all the same");
}

HandOverInput hand_over_input(const JobRequest& request, const ClusterRequest& nodes,
                              const Environment& env) {
  HandOverInput input{.request = nodes,
                      .env = env,
                      .ranks = request.plan.ranks,
                      .hosts = read_hosts(request.cluster),
                      .own_path = own_path(),
                      .command_line = own_arguments(),
                      .is_root = ::geteuid() == 0,
                      .count_local_ranks = [&] { return count_local_ranks(request); }};
  input.find = [&](const std::string& name) -> std::optional<std::pair<std::string, std::string>> {
    const auto path = find_program(name, env);
    if (!path) return std::nullopt;
    return std::pair(*path, real_path(*path).value_or(*path));
  };
  if (!request.cluster.standalone && !request.cluster.node_rank)
    input.allocation = find_allocation(env, own_host_name());
  if (request.may_need_mpi() && std::ranges::count(request.skipped_ids, needs_launcher.name()) == 0)
    input.mpi = program_of(request, env).mpi;
  return input;
}

void begin_hand_over(const JobRequest& request, const HandOverInput& input,
                     const HandOver& hand_over) {
  if (request.recording.detach) reject_detach(base_name(hand_over.argv.front()));
  // A fault that every node would report is better found here, once.
  job_environment(request);
  if (input.mpi && request.identity.max_restarts > 0) {
    reject_usage("--max-restarts cannot restart an MPI program, whose ranks belong to mpirun",
                 "run gpulaunch in a loop, or let the scheduler requeue the job");
  }
  if (!request.output.quiet) {
    const auto& argv = hand_over.argv;
    const std::string command = shell_command(
        {argv.begin(), argv.begin() + std::ssize(argv) - std::ssize(input.command_line) - 1});
    tell(fmt::format("gpulaunch: {}handing over to {}\n",
                     input.mpi ? printable(input.mpi->evidence) + ", so " : "",
                     printable(command)));
  }
}

void hand_over_if_needed(const JobRequest& request) {
  const Environment env = current_environment();
  const HandOverInput input = hand_over_input(request, request.cluster, env);
  const std::optional<HandOver> hand_over = plan_hand_over(input);
  if (!hand_over) return;
  begin_hand_over(request, input, *hand_over);
  become(*hand_over);
}

}  // namespace gpulaunch
