#include "shard.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <random>
#include <set>

#include "input_error.hpp"

namespace xgb_trainer {
namespace {

// The standard fixes this engine's numbers, but not those of its distributions.
using Random = std::mt19937_64;

void check_enough(const Rows& rows, const std::string& kind, int world_size, const char* fix) {
  if (rows.total >= static_cast<size_t>(world_size)) return;
  throw InputError("each rank needs a " + kind + " row, but there are " +
                       std::to_string(rows.total) + " for " + std::to_string(world_size),
                   fix);
}

}  // namespace

Shard take_shard(const Table& table, double held_out_fraction, int rank, int world_size) {
  constexpr float most_classes = 1 << 16;
  Shard shard;
  std::set<float> classes;
  bool only_classes = true;
  Random random;
  size_t rows_left = table.row_count;
  auto to_hold = static_cast<size_t>(std::llround(held_out_fraction * double(rows_left)));

  CsvReader reader = table.rows;
  for (Record row; reader.next(row); --rows_left) {
    const bool held = random() % rows_left < to_hold;
    if (held) --to_hold;
    Rows& rows = held ? shard.held_out : shard.train;
    const bool mine = rows.total++ % static_cast<size_t>(world_size) == static_cast<size_t>(rank);

    const float label = table.value(row, table.label);
    if (std::isnan(label)) {
      throw InputError(at_line(row.line) + "the label, " + shown(table.label.name) + ", is missing",
                       "fill it in or remove the row, or name another column with --label");
    }
    only_classes &= label >= 0 && label < most_classes && label == std::floor(label);
    if (only_classes) classes.insert(label);
    if (mine) rows.labels.push_back(label);
    for (const Column& column : table.features) {
      const float value = table.value(row, column);
      if (mine) rows.values.push_back(value);
    }
  }
  check_enough(shard.train, "training", world_size, "use fewer ranks, or a smaller --holdout");
  if (held_out_fraction > 0) {
    check_enough(shard.held_out, "held-out", world_size, "use fewer ranks, or --holdout 0");
  }
  if (only_classes) {
    shard.classes = static_cast<int>(*classes.rbegin()) + 1;
    shard.distinct_classes = static_cast<int>(classes.size());
  }
  return shard;
}

std::string sample_csv() {
  constexpr std::array<unsigned, 10> lit_segments{0x3f, 0x06, 0x5b, 0x4f, 0x66,
                                                  0x6d, 0x7d, 0x07, 0x7f, 0x6f};
  Random random(7);
  std::string text = "top,upper_right,lower_right,bottom,lower_left,upper_left,middle,digit\n";
  for (int row = 0; row < 5000; ++row) {
    const size_t digit = random() % lit_segments.size();
    for (int segment = 0; segment < 7; ++segment) {
      // Few distinct values: XGBoost then cuts them alike however the rows are shared out.
      size_t brightness = (lit_segments[digit] >> segment & 1) * 12;
      for (int die = 0; die < 3; ++die) brightness += random() % 7;
      text += std::to_string(brightness) + ',';
    }
    text += std::to_string(digit) + '\n';
  }
  return text;
}

}  // namespace xgb_trainer
