#include "launcher/cluster/cluster_request.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "runtime/base/error.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {

void read_node_range(std::string_view text, ClusterRequest& request) {
  const auto parts = split(text, ':');
  const int least = parse_integer<int>(trim(parts.front())).value_or(0);
  const int most = parse_integer<int>(trim(parts.back())).value_or(0);
  if (parts.size() > 2 || least < 1 || most < least || most > 1 << 20)
    throw Failure("a whole number from 1, or a range such as 2:4");
  request.nodes = most;
  request.least_nodes = least < most ? std::optional(least) : std::nullopt;
}

Endpoint parse_endpoint(std::string_view text) {
  const auto reject = [] { return Failure("HOST:PORT, such as node1:29400 or [fd00::1]:29400"); };
  text = trim(text);
  if (text.starts_with("tcp://")) text.remove_prefix(6);

  std::string_view host = text;
  std::string_view rest;
  if (text.starts_with('[')) {
    const size_t end = text.find(']');
    if (end == std::string_view::npos) throw reject();
    host = text.substr(1, end - 1);
    rest = text.substr(end + 1);
  } else if (const size_t colon = text.find(':'); colon != std::string_view::npos) {
    host = text.substr(0, colon);
    rest = text.substr(colon);
  }
  const auto is_odd = [](unsigned char c) {
    return std::isalnum(c) == 0 && !contains(".-_:%", std::string(1, static_cast<char>(c)));
  };
  if (host.empty() || std::ranges::any_of(host, is_odd) || parse_integer<int>(host)) throw reject();
  if (rest.empty()) return {std::string(host), default_rendezvous_port};

  const auto port = parse_integer<uint16_t>(rest.substr(1));
  if (!rest.starts_with(':') || !port || *port == 0) throw reject();
  return {std::string(host), *port};
}

std::string format_endpoint(const Endpoint& endpoint) {
  if (contains(endpoint.host, ":")) return fmt::format("[{}]:{}", endpoint.host, endpoint.port);
  return fmt::format("{}:{}", endpoint.host, endpoint.port);
}

}  // namespace gpulaunch
