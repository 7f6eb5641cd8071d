#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "csv.hpp"

namespace xgb_trainer {

/// A column is named by its heading, or by its number from 1.
struct TableOptions {
  std::string label;  // Empty means the last column.
  std::vector<std::string> ignored;
  std::vector<std::string> categorical;
  std::optional<bool> header;  // Nothing leaves these two to the file.
  std::optional<char> decimal;
};

struct Column {
  size_t index = 0;
  std::string name;                     // Unique. "column3" where there is no heading.
  std::vector<std::string> categories;  // Sorted; a cell's value is its place. None for numbers.
};

/// What a whole CSV text holds. It refers to that text, and keeps none of the values.
struct Table {
  CsvReader rows;  // Stands before the first row of data.
  size_t row_count = 0;
  bool has_header = false;
  char decimal = '.';
  Column label;
  std::vector<Column> features;
  std::vector<std::string> notes;  // What a user should know of how it was read.

  /// NaN for a missing cell. Throws InputError.
  [[nodiscard]] float value(const Record& row, const Column& column) const;
};

/// Works out the header, the decimal mark and the columns. Throws InputError.
Table survey_table(std::string_view text, const TableOptions& options);

}  // namespace xgb_trainer
