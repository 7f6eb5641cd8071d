#include "runtime/simulator/nccl/ras.hpp"

#include <arpa/inet.h>
#include <fmt/core.h>

#include <map>

#include "runtime/base/text.hpp"
#include "runtime/json/codec.hpp"
#include "runtime/simulator/model.hpp"

namespace gpulaunch::nccl {
namespace {

std::string status_json(const std::vector<RankProgress>& ranks) {
  Json::Array entries;
  for (const auto& [member, all_reduces] : ranks) {
    entries.push_back(Json::parse(fmt::format(
        R"({{"rank": {}, "host": "127.0.0.1", "pid": {}, "cuda_dev": {}, "nvml_dev": {},
            "status": {{"init_state": 0, "async_error": 0, "finalize_called": false,
                        "destroy_flag": false, "abort_flag": false}},
            "collective_counts": {{"Broadcast": 0, "Reduce": 0, "AllGather": 0,
                                   "ReduceScatter": 0, "AllReduce": {}}}}})",
        member.rank, member.pid, member.ordinal, member.gpu, all_reduces)));
  }
  Json communicator;
  communicator.set("hash", encode(fmt::format("{:#x}", ranks.front().member.host)))
      .set("size", encode(ranks.size()))
      .set("ranks_count", encode(ranks.size()))
      .set("missing_ranks_count", encode(0))
      .set("ranks", Json(std::move(entries)))
      .set("missing_ranks", Json(Json::Array{}));
  return Json()
      .set("nccl_version", encode(format_version(simulated_version())))
      .set("communicators_count", encode(1))
      .set("communicators", Json(Json::Array{communicator}))
      .pretty();
}

std::string mismatch_text(const std::map<uint64_t, std::vector<Member>, std::greater<>>& groups) {
  std::string text = "  Communicator ranks have different AllReduce operation counts\n";
  for (const auto& [count, members] : groups) {
    const std::string progress = count > 0 ? fmt::format("launched up to operation {}", count)
                                           : "not launched any operations";
    if (members.size() > 1) text += fmt::format("  {} ranks have {}\n", members.size(), progress);
    if (members.size() > 1 && count == groups.begin()->first) continue;
    for (const Member& member : members) {
      text += fmt::format("  Rank {}{} -- GPU {} managed by process {} on node 127.0.0.1\n",
                          member.rank, members.size() == 1 ? " has " + progress : "",
                          member.ordinal, member.pid);
    }
  }
  return text;
}

std::string status_text(const std::vector<RankProgress>& ranks) {
  std::map<uint64_t, std::vector<Member>, std::greater<>> groups;
  for (const auto& [member, all_reduces] : ranks) groups[all_reduces].push_back(member);
  std::string text = fmt::format(
      "NCCL version {0} (SIMULATED)\n\nCommunicators...\n=============\n\n"
      "Group     Comms     Nodes     Ranks     Ranks     Ranks    Status  Errors\n"
      "    #  in group  per comm  per node  per comm  in group\n"
      "    0         1         1{1:10}{1:10}{1:10}   RUNNING{2:>10}\n\n"
      "Errors\n======\n\nWarnings\n========\n\n",
      format_version(simulated_version()), ranks.size(), groups.size() > 1 ? "MISMATCH" : "OK");
  if (groups.size() > 1) {
    text +=
        fmt::format("#0-0 ({:x}) MISMATCH\n{}\n", ranks.front().member.host, mismatch_text(groups));
  }
  return text;
}

std::optional<std::string> read_command(int client) {
  std::string line;
  for (char byte = 0; line.size() < 200 && receive_bytes(client, &byte, 1); line += byte) {
    if (byte == '\n') return to_lower(trim(line));
  }
  return std::nullopt;
}

}  // namespace

int simulated_version() {
  const std::string* text = known(simulator::model().nccl);
  std::vector<int> numbers = version_numbers(text != nullptr ? *text : "2.28.3");
  numbers.resize(3);
  return numbers[0] * (numbers[1] < 9 ? 1000 : 10000) + numbers[1] * 100 + numbers[2];
}

Descriptor listen_for_ras() {
  const std::string wanted = simulator::variable("NCCL_RAS_ADDR");
  const auto port = parse_integer<uint16_t>(wanted.substr(wanted.rfind(':') + 1));
  if (!port || simulated_version() < 22400 || simulator::variable("NCCL_RAS_ENABLE") == "0")
    return {};
  const sockaddr_in address{AF_INET, htons(*port), {htonl(INADDR_LOOPBACK)}};
  Descriptor listener(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int yes = 1;
  ::setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  if (::bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      ::listen(listener.get(), 8) != 0) {
    return {};
  }
  return listener;
}

void answer_ras(int listener, const std::vector<RankProgress>& ranks) {
  const Descriptor client(::accept4(listener, nullptr, nullptr, SOCK_CLOEXEC));
  const timeval patience{.tv_sec = 2};
  ::setsockopt(client.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  bool json = false;
  while (const auto command = read_command(client.get())) {
    std::string answer = "OK\n";
    if (command->ends_with("status")) {
      answer = json ? status_json(ranks) : status_text(ranks);
    } else if (command->starts_with("client protocol")) {
      answer = "SERVER PROTOCOL 2\n";
    } else if (command->starts_with("set format") && simulated_version() >= 22800) {
      json = command->ends_with("json");
    } else if (!command->starts_with("timeout")) {
      answer = "ERROR: Unknown command " + *command + '\n';
    }
    if (!send_bytes(client.get(), answer.data(), answer.size()) || command->ends_with("status"))
      return;
  }
}

}  // namespace gpulaunch::nccl
