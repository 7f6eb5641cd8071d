#include "launcher/observe/probe/child/host.hpp"

#include <dlfcn.h>
#include <fmt/core.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <future>
#include <set>
#include <thread>

#include "launcher/system/process/accounts.hpp"
#include "launcher/system/process/capture.hpp"
#include "launcher/system/process/spawn.hpp"
#include "runtime/base/files.hpp"
#include "runtime/base/text.hpp"
#include "runtime/machine/host.hpp"

namespace gpulaunch {
namespace {

std::string numeric(const sockaddr* address) {
  std::array<char, NI_MAXHOST> text{};
  const socklen_t size = address->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
  ::getnameinfo(address, size, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
  return std::string(split(text.data(), '%')[0]);
}

int prefix_length(const sockaddr* mask) {
  if (mask == nullptr) return 0;
  if (mask->sa_family == AF_INET) {
    return std::popcount(reinterpret_cast<const sockaddr_in*>(mask)->sin_addr.s_addr);
  }
  int bits = 0;
  for (const uint8_t byte : reinterpret_cast<const sockaddr_in6*>(mask)->sin6_addr.s6_addr) {
    bits += std::popcount(byte);
  }
  return bits;
}

Reading<std::vector<std::string>> resolve_blocking() {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* list = nullptr;
  const int error = ::getaddrinfo(own_host_name().c_str(), nullptr, &hints, &list);
  if (error != 0) return Unavailable{::gai_strerror(error)};
  std::vector<std::string> addresses;
  for (const addrinfo* entry = list; entry != nullptr; entry = entry->ai_next) {
    addresses.push_back(numeric(entry->ai_addr));
  }
  ::freeaddrinfo(list);
  return addresses;
}

/// Those that have an address, in the kernel's order, which is NCCL's.
std::vector<NetworkInterface> read_interfaces() {
  std::vector<NetworkInterface> interfaces;
  ifaddrs* list = nullptr;
  if (::getifaddrs(&list) != 0) return interfaces;
  const std::string routes = read_file("/proc/net/route").value_or("");
  for (const ifaddrs* entry = list; entry != nullptr; entry = entry->ifa_next) {
    const int family = entry->ifa_addr != nullptr ? entry->ifa_addr->sa_family : AF_UNSPEC;
    if (family != AF_INET && family != AF_INET6) continue;
    const std::string name = entry->ifa_name;
    auto found = std::ranges::find(interfaces, name, &NetworkInterface::name);
    if (found == interfaces.end()) {
      found = interfaces.insert(found,
                                {.name = name,
                                 .running = (entry->ifa_flags & IFF_RUNNING) != 0,
                                 .default_route = contains(routes, '\n' + name + "\t00000000\t")});
    }
    found->addresses.push_back(
        fmt::format("{}/{}", numeric(entry->ifa_addr), prefix_length(entry->ifa_netmask)));
  }
  ::freeifaddrs(list);
  return interfaces;
}

std::vector<RdmaPort> read_rdma_ports(const std::string& root) {
  std::vector<RdmaPort> ports;
  const std::string devices = root + "/sys/class/infiniband";
  for (const std::string& device : list_folder(devices)) {
    const std::string folder = fmt::format("{}/{}/ports", devices, device);
    for (const std::string& port : list_folder(folder)) {
      const std::string state = read_file(fmt::format("{}/{}/state", folder, port)).value_or("");
      ports.push_back({device, parse_integer<int>(port).value_or(1), contains(state, "ACTIVE")});
    }
  }
  return ports;
}

/// What this host's name resolves to. A name server that does not answer costs one second.
Reading<std::vector<std::string>> resolve_own_name() {
  std::packaged_task task(resolve_blocking);
  auto answer = task.get_future();
  std::thread(std::move(task)).detach();
  if (answer.wait_for(std::chrono::seconds(1)) != std::future_status::ready) {
    return Unavailable{"no answer from the name server within 1 s"};
  }
  return answer.get();
}

/// As NCCL reads them: the environment, then the user's file, then /etc/nccl.conf. It keeps the
/// first value that it meets, and trims nothing.
std::vector<NcclSetting> read_nccl_settings(const Environment& env, const std::string& root) {
  std::vector<NcclSetting> settings;
  std::set<std::string> names;
  const auto add = [&](NcclSetting setting) {
    if (setting.name.starts_with("NCCL_") && names.insert(setting.name).second)
      settings.push_back(std::move(setting));
  };
  for (const auto& [name, value] : env) add({name, value});
  std::string own = lookup(env, "NCCL_CONF_FILE").value_or("");
  if (own.empty()) own = lookup(env, "HOME").value_or("") + "/.nccl.conf";
  for (const std::string& path : {own, root + "/etc/nccl.conf"}) {
    const std::string text = read_file(path, 1 << 20).value_or("");
    for (int number = 0; const std::string_view line : split(text, '\n')) {
      ++number;
      const size_t equals = line.find('=');
      if (equals == std::string_view::npos) continue;
      add({std::string(line.substr(0, equals)), std::string(line.substr(equals + 1)),
           fmt::format("{}:{}", path, number)});
    }
  }
  return settings;
}

constexpr uint64_t bytes_per_mib = 1 << 20;

Reading<int64_t> read_limit(int resource, rlim_t unit) {
  rlimit limit{};
  if (::getrlimit(resource, &limit) != 0) return Unavailable{describe_errno()};
  return limit.rlim_cur == RLIM_INFINITY ? -1 : static_cast<int64_t>(limit.rlim_cur / unit);
}

void read_shared_memory(Host& host, const std::string& root) {
  struct statvfs space {};
  if (::statvfs((root + "/dev/shm").c_str(), &space) != 0) {
    host.shm_mib = host.shm_free_mib = Unavailable{describe_errno()};
  } else if (space.f_blocks == 0) {
    host.shm_mib = host.shm_free_mib = Unavailable{"mounted without a size limit"};
  } else {
    host.shm_mib = space.f_blocks * space.f_frsize / bytes_per_mib;
    host.shm_free_mib = space.f_bavail * space.f_frsize / bytes_per_mib;
  }
}

/// From "NVIDIA Nsight Systems version 2023.1.1.127-32365746v0".
Reading<std::string> read_nsys_version(const Environment& env) {
  const auto path = find_program("nsys", env);
  if (!path) return Unavailable{"not on PATH"};
  try {
    const Captured answer =
        capture({.argv = {*path, "--version"}, .env = env, .deadline = std::chrono::seconds(5)});
    for (const std::string_view word : split_words(answer.out)) {
      if (word.starts_with("20") && contains(word, ".")) return std::string(split(word, '-')[0]);
    }
    return Unavailable{*path + " --version gave no version"};
  } catch (const Failure& failure) {
    return Unavailable{failure.what()};
  }
}

}  // namespace

Host read_host(const Environment& env, const std::string& root) {
  Host host;
  read_kernel_facts(host, root);
  read_shared_memory(host, root);
  host.container = path_exists(root + "/.dockerenv") || path_exists(root + "/run/.containerenv") ||
                   path_exists(root + "/.singularity.d") || env.contains("KUBERNETES_SERVICE_HOST");
  host.administrator = ::geteuid() == 0;
  host.locked_memory_kib = read_limit(RLIMIT_MEMLOCK, 1024);
  host.open_files = read_limit(RLIMIT_NOFILE, 1);
  host.rdma_ports = read_rdma_ports(root);
  if (!host.rdma_ports.empty()) host.libibverbs = ::dlopen("libibverbs.so.1", RTLD_LAZY) != nullptr;
  host.interfaces = read_interfaces();
  host.nccl_settings = read_nccl_settings(env, root);
  return host;
}

void read_port_details(Host& host, const std::string& root) {
  for (RdmaPort& port : host.rdma_ports) {
    // They read "5: LinkUp", "InfiniBand" and "400 Gb/sec (4X NDR)".
    const auto value_of = [&](std::string_view name) {
      const std::string text = read_file(fmt::format("{}/sys/class/infiniband/{}/ports/{}/{}", root,
                                                     port.device, port.port, name))
                                   .value_or("");
      const std::string_view value = trim(split(text, ':').back());
      return value.empty() ? std::nullopt : std::optional<std::string>(value);
    };
    port.phys_state = value_of("phys_state");
    port.link_layer = value_of("link_layer");
    const double rate = std::strtod(value_of("rate").value_or("").c_str(), nullptr);
    if (rate > 0) port.rate = rate;
    port.link_downed = parse_integer<uint64_t>(value_of("counters/link_downed").value_or(""));
  }
}

void read_slow_host_facts(Host& host, const Environment& env) {
  read_port_details(host, "");
  host.hostname_addresses = resolve_own_name();
  host.nsys = read_nsys_version(env);
}

}  // namespace gpulaunch
