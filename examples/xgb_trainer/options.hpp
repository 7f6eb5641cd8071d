#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "shard.hpp"
#include "table.hpp"

namespace xgb_trainer {

/// In order, since eval_metric may be repeated. Of any other, the last counts.
using Parameters = std::vector<std::pair<std::string, std::string>>;

struct Options {
  bool help = false;
  std::string data_path;  // Empty means the sample.
  std::string model_path = "xgb_model.json";
  TableOptions table;
  double held_out_fraction = 0.2;
  int rounds = 20;
  Parameters parameters;
};

extern const std::string_view usage;

/// Throws InputError.
Options parse_options(const std::vector<std::string>& arguments);

/// Empty if it is not set.
std::string parameter(const Parameters& parameters, std::string_view name);

/// Adds the objective, num_class and metrics that suit the labels, where the user gave none.
Parameters with_task(Parameters parameters, const Column& label, const Shard& shard);

}  // namespace xgb_trainer
