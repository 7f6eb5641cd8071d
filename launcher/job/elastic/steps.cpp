#include "launcher/job/elastic/steps.hpp"

#include <sys/wait.h>

#include <algorithm>

#include "launcher/cluster/role.hpp"
#include "launcher/job/outer_start.hpp"
#include "launcher/system/notices.hpp"
#include "launcher/system/process/process_tree.hpp"
#include "launcher/system/secret.hpp"
#include "launcher/system/supervisor/guard.hpp"
#include "runtime/base/files.hpp"
#include "runtime/json/codec.hpp"

namespace gpulaunch {

using namespace std::chrono_literals;

Steps::Steps(EventLoop& loop, const JobRequest& request, std::vector<std::string> hosts,
             Rendezvous rendezvous)
    : loop_(loop), request_(request), hosts_(std::move(hosts)), rendezvous_(std::move(rendezvous)) {
  signal_wait_ = loop.on_readable(signals_.fd(), [this] {
    while (const auto info = signals_.next()) on_signal(*info);
  });
}

void Steps::start(const std::vector<int>& numbers, NodePool& pool) {
  // It may wait minutes for a dead node, so it gets only the time to pass the last output on.
  if (launcher_ != 0 && !status_)
    earlier_[launcher_] = loop_.after(5s, [pid = launcher_] { ::kill(pid, SIGKILL); });
  numbers_ = numbers;

  // With a name of its own, so that a late task of an earlier step cannot join.
  StepEnvironment step{.secret = random_token(), .job = random_token(), .numbers = numbers};
  for (const int number : numbers)
    step.hosts.push_back(pool.known_hosts[number] = hosts_.at(static_cast<size_t>(number)));
  Rendezvous rendezvous = rendezvous_;
  rendezvous.job = step.job;
  rendezvous.secret = step.secret;
  rendezvous.size = static_cast<int>(numbers.size());
  rendezvous.on_listening = [&step](const LeaderAddress& address) { step.coordinator = address; };
  pool.open(rendezvous);

  ClusterRequest nodes = request_.cluster;
  nodes.nodes = rendezvous.size;
  Environment env = current_environment();
  env[coordinator_variable] = encode(step).compact();
  HandOverInput input = hand_over_input(request_, nodes, env);
  input.ranks.reset();
  input.follows_step = launcher_ != 0;
  for (const std::string& host : hosts_at_hand(input)) {
    if (std::ranges::count(step.hosts, host) == 0) nodes.excluded_hosts.push_back(host);
  }
  const HandOver hand_over = plan_hand_over(input).value_or(HandOver{});
  begin_hand_over(request_, input, hand_over);
  is_srun_ = base_name(hand_over.argv.at(0)) == "srun";
  status_.reset();
  launcher_ = spawn({.argv = hand_over.argv,
                     .env = hand_over.env,
                     .stdio = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}});
}

int Steps::finish(Duration patience) {
  if (launcher_ == 0) return exit_status::refused;
  if (!loop_.run_until([this] { return has_ended(); }, patience)) ::kill(launcher_, SIGKILL);
  return status_.value_or(exit_status::refused);
}

void Steps::on_signal(const signalfd_siginfo& info) {
  ++events_;
  const auto signal = static_cast<int>(info.ssi_signo);
  if (signal == guard_died_signal()) ::_exit(exit_status::refused);
  if (signal == SIGCHLD) {
    int status = 0;
    for (pid_t pid = 0; (pid = ::waitpid(-1, &status, WNOHANG)) > 0;) {
      earlier_.erase(pid);
      if (pid != launcher_) continue;
      status_ =
          WIFEXITED(status) ? WEXITSTATUS(status) : exit_status::signal_base + WTERMSIG(status);
    }
    return;
  }
  if (is_ending_signal(signal)) {
    signal_ = signal;
    // At one Ctrl-C srun only shows its tasks, and at a second within a second it passes that on.
    signal_expiry_ =
        signal == SIGINT && is_srun_ ? loop_.after(2s, [this] { signal_ = 0; }) : nullptr;
  }
  // Whoever signals all of a job's processes finds the guard too.
  const bool is_passed_on = static_cast<pid_t>(info.ssi_pid) == guard_pid() || signal == SIGTERM;
  if (is_passed_on && !has_ranks && std::ranges::count(user_signals(), signal) > 0) {
    tell("gpulaunch: " + signal_name(signal) + " is not passed on, since no rank is running\n");
  } else if (is_passed_on && launcher_ != 0 && !status_)
    ::kill(launcher_, signal);
}

}  // namespace gpulaunch
