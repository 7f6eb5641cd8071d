#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "gpulaunch/world.hpp"

namespace gpulaunch {

/// How a World reaches its other ranks.
class Transport {
 public:
  Transport() = default;
  Transport(const Transport&) = delete;
  Transport& operator=(const Transport&) = delete;
  virtual ~Transport() = default;

  virtual void set(std::string_view key, std::string_view value, World::Timeout timeout) = 0;
  virtual std::string get(std::string_view key, World::Timeout timeout) = 0;
  /// Every rank's value. `call` names what the program called, which all ranks must agree on.
  virtual std::vector<std::string> gather(std::string_view call, std::string_view value,
                                          World::Timeout timeout) = 0;
};

/// Through the store of this rank's agent.
std::unique_ptr<Transport> make_socket_transport(const std::string& address, int rank, int size);
/// Through an all-gather alone.
std::unique_ptr<Transport> make_gather_transport(World::AllGather all_gather, int size);

}  // namespace gpulaunch
