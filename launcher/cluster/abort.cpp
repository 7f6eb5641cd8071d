#include "launcher/cluster/abort.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>

#include "launcher/system/process/process_tree.hpp"
#include "runtime/base/error.hpp"
#include "runtime/json/codec.hpp"

namespace gpulaunch {

wire::Message to_message(const Abort& abort) {
  return {"abort", std::to_string(abort.status), encode(abort.findings).compact()};
}

Abort to_abort(const wire::Message& message) {
  try {
    return {static_cast<int>(wire::number_at(message, 1, 255)),
            decode_text<Findings>(wire::text_at(message, 2))};
  } catch (const Failure& failure) {
    throw wire::Malformed(failure.what());
  }
}

Finding lost_agent(const std::string& who, int error, Duration link_timeout, Hosts hosts) {
  if (error == 0 || error == ECONNRESET || error == EPROTO) {
    return {.id = "node-lost",
            .summary = fmt::format("gpulaunch on {} has gone", who),
            .evidence = {error == EPROTO ? "it sent something that is not of this protocol"
                                         : "its connection closed: it was killed, or it crashed"},
            .fix = "read that node's log, and `dmesg` there for the out-of-memory killer",
            .hosts = known_hosts(std::move(hosts))};
  }
  return {
      .id = "node-lost",
      .summary = fmt::format("{} has not answered for {}", who, format_duration(link_timeout)),
      .evidence =
          {error == ETIME
               ? "gpulaunch there is stopped or frozen, the node is down, or the link to it is cut"
               : "the node is down, or the link to it is cut: " + describe_errno(error)},
      .fix =
          "start the job without that node; on a network that stalls, give a longer "
          "--link-timeout",
      .hosts = known_hosts(std::move(hosts))};
}

Finding stuck_agent(const std::string& who, std::string_view step, Duration waited, Hosts hosts) {
  return {
      .id = "node-stuck",
      .summary = fmt::format("{} did not finish {} within {}", who, step, format_duration(waited)),
      .evidence = {"the connection is up: gpulaunch there is stopped, or stuck in the kernel"},
      .fix = "run `gpulaunch check` on that node alone, or start the job without it",
      .hosts = known_hosts(std::move(hosts))};
}

Finding interrupted_agent(const std::string& who, int signal, Hosts hosts) {
  return {.id = "node-interrupted",
          .summary = fmt::format("gpulaunch on {} got {}, so all ranks were ended", who,
                                 signal_name(signal)),
          .hosts = known_hosts(std::move(hosts))};
}

Abort signalled_agent(const std::string& who, const wire::Message& message, Hosts hosts) {
  const auto signal = static_cast<int>(wire::number_at(message, 1, NSIG));
  return {exit_status::signal_base + signal, {interrupted_agent(who, signal, std::move(hosts))}};
}

std::optional<Hosts> known_hosts(Hosts hosts) {
  std::erase(hosts, "");
  std::ranges::sort(hosts);
  hosts.erase(std::unique(hosts.begin(), hosts.end()), hosts.end());
  return hosts.empty() ? std::nullopt : std::optional(std::move(hosts));
}

}  // namespace gpulaunch
