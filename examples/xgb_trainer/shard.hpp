#pragma once

#include <string>
#include <vector>

#include "table.hpp"

namespace xgb_trainer {

struct Rows {
  std::vector<float> values;  // Row after row. NaN is a missing value.
  std::vector<float> labels;
  size_t total = 0;  // On all ranks together.
};

/// One rank's share of a table.
struct Shard {
  Rows train;
  Rows held_out;
  int classes = 0;  // K if the whole table's labels are whole numbers from 0 to K-1, else 0.
  int distinct_classes = 0;  // How many of those K occur.
};

/// Which rows are held out depends on the table alone, so any number of ranks trains on the same
/// ones. Every rank checks every row, and so all throw the same InputError.
Shard take_shard(const Table& table, double held_out_fraction, int rank, int world_size);

/// A CSV text to try the trainer on: the readings of a worn seven-segment display, and its digit.
std::string sample_csv();

}  // namespace xgb_trainer
