#include "header.hpp"

#include <strings.h>

#include <algorithm>

#include "cell.hpp"
#include "input_error.hpp"

namespace xgb_trainer {
namespace {

/// A title, a comment, or Excel's "sep=;".
bool is_title(const Record& record, size_t columns) {
  const auto& cells = record.cells;
  if (cells[0].starts_with('#') && cells.size() != columns) return true;
  return is_text(cells[0]) && std::all_of(cells.begin() + 1, cells.end(),
                                          [](const std::string& cell) { return cell.empty(); });
}

/// pandas heads unnamed columns 0, 1, 2 and so on, perhaps after an index and before a label.
bool counts_columns(const std::vector<std::string>& cells) {
  size_t count = 0;
  for (const std::string& cell : cells) {
    if (cell == std::to_string(count)) {
      ++count;
    } else if (!cell.empty() && !is_text(cell)) {
      return false;
    }
  }
  return count >= 3;
}

bool is_header(const Record& first, CsvReader later, const TableOptions& options) {
  const auto& cells = first.cells;
  if (options.header) return *options.header;
  if (is_text(options.label) && std::ranges::count(cells, options.label) > 0) return true;
  const auto is_number = [](const std::string& cell) {
    return !is_missing(cell) && !is_text(cell);
  };
  if (std::ranges::none_of(cells, is_number) && std::ranges::any_of(cells, is_text)) return true;

  std::string doubt = counts_columns(cells) ? "it counts 0, 1, 2 as a header of pandas does" : "";
  Record row;
  for (int count = 0; count < 100 && doubt.empty() && later.next(row); ++count) {
    for (size_t at = 0; at < std::min(cells.size(), row.cells.size()); ++at) {
      if (is_text(cells[at]) && is_number(row.cells[at])) {
        doubt = "it has numbers, but also " + shown(cells[at]) + " above a column of numbers";
      }
    }
  }
  if (doubt.empty()) return false;
  throw InputError(at_line(first.line) + "this may be a header or data: " + doubt,
                   "pass --header or --no-header");
}

}  // namespace

Header read_header(CsvReader& rows, size_t columns, const TableOptions& options) {
  Header header;
  CsvReader after = rows;
  Record first;
  while (after.next(first)) {
    if (is_title(first, columns)) {
      header.title_lines.push_back(first.line);
      rows = after;
      continue;
    }
    header.present = is_header(first, after, options);
    if (header.present) {
      header.headings = first.cells;
      rows = after;
    }
    break;
  }
  if (!header.present) header.headings.resize(columns);
  return header;
}

size_t find_column(const Header& header, const std::string& name, const std::string& option) {
  const auto& headings = header.headings;
  const auto matching = [&](auto matches) {
    std::vector<size_t> found;
    for (size_t at = 0; at < headings.size(); ++at) {
      if (matches(at)) found.push_back(at);
    }
    return found;
  };
  auto found = matching([&](size_t at) { return headings[at] == name; });
  if (found.empty()) {
    found = matching([&](size_t at) {
      return ::strcasecmp(headings[at].c_str(), name.c_str()) == 0 ||
             name == std::to_string(at + 1);
    });
  }
  if (found.size() == 1) return found[0];

  std::string fix = "give " + option + " a number from 1 to " + std::to_string(headings.size());
  if (!found.empty()) throw InputError("several columns are headed " + shown(name), fix);
  constexpr size_t most_listed = 12;
  for (size_t at = 0; header.present && at < std::min(headings.size(), most_listed); ++at) {
    fix += (at == 0 ? ", or a heading: " : ", ") + shown(headings[at]);
  }
  if (header.present && headings.size() > most_listed) fix += ", ...";
  throw InputError("there is no column " + shown(name) + (header.present ? "" : ", nor a header"),
                   fix);
}

}  // namespace xgb_trainer
