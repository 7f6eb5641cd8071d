#pragma once

#include <optional>
#include <string>

#include "runtime/driver/nvml.hpp"
#include "runtime/machine/deep_result.hpp"

namespace gpulaunch::verifier {

/// NVML's readings of a GPU under test. What it will not tell, as of a MIG slice, stays unknown.
class Gauges {
 public:
  explicit Gauges(const std::string& uuid);

  void read_clocks(DeepResult& result) const;
  /// Adds to the reasons that have been seen.
  void read_slowdowns(DeepResult& result) const;
  void read_link(DeepResult& result) const;
  [[nodiscard]] bool has_desktop() const;

 private:
  template <class Query, class... Arguments>
  std::optional<int> ask(Query nvml::Api::*query, Arguments... arguments) const;

  std::optional<nvml::Api> nvml_;
  nvml::Device device_ = nullptr;
};

}  // namespace gpulaunch::verifier
