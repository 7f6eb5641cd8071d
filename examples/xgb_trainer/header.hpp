#pragma once

#include <string>
#include <vector>

#include "csv.hpp"
#include "table.hpp"

namespace xgb_trainer {

struct Header {
  bool present = false;
  std::vector<std::string> headings;  // One for each column; empty where there is none.
  std::vector<size_t> title_lines;    // Lines above the table.
};

/// Moves `rows` past any title and the header. Throws InputError rather than guess.
Header read_header(CsvReader& rows, size_t columns, const TableOptions& options);

/// The index of the column with this heading, or else with this number. Throws InputError.
size_t find_column(const Header& header, const std::string& name, const std::string& option);

}  // namespace xgb_trainer
