#include "table.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <map>
#include <set>
#include <sstream>
#include <utility>

#include "cell.hpp"
#include "header.hpp"
#include "input_error.hpp"

namespace xgb_trainer {
namespace {

struct Sighting {
  size_t line = 0;  // 0 until it is seen.
  std::string cell;

  void note(size_t at, const std::string& text) {
    if (line == 0) *this = {at, text};
  }
  explicit operator bool() const { return line != 0; }
};

/// The first cell of each kind in a column.
struct Census {
  Sighting value, number, text;
  Sighting point, comma;  // Numbers under one decimal mark only.
  Sighting either;        // Such as 1,234: a different number under each.

  void count(size_t line, const std::string& cell) {
    if (is_missing(cell)) return;
    value.note(line, cell);
    const auto with_point = parse_number(cell, '.');
    const auto with_comma = parse_number(cell, ',');
    (with_point || with_comma ? number : text).note(line, cell);
    if (with_point && !with_comma) point.note(line, cell);
    if (with_comma && !with_point) comma.note(line, cell);
    if (with_point && with_comma && cell.find(',') != std::string::npos) either.note(line, cell);
  }
};

void check_width(const Record& row, size_t columns) {
  const auto& cells = row.cells;
  const auto spare = cells.begin() + static_cast<std::ptrdiff_t>(std::min(columns, cells.size()));
  if (cells.size() >= columns &&
      std::all_of(spare, cells.end(), std::mem_fn(&std::string::empty))) {
    return;
  }
  throw InputError(at_line(row.line) + "the table has " + std::to_string(columns) +
                       " columns, but this row has " + std::to_string(cells.size()),
                   "remove the row, or give it one cell for each column; a cell that holds the "
                   "delimiter needs quotes");
}

char choose_decimal(const std::vector<const Census*>& columns) {
  const auto first = [&](Sighting Census::*kind) {
    const auto found = std::ranges::find_if(columns, [&](auto* c) { return bool(c->*kind); });
    return found == columns.end() ? Sighting{} : (*found)->*kind;
  };
  const Sighting point = first(&Census::point);
  const Sighting comma = first(&Census::comma);
  if (point && comma) {
    throw InputError(at_line(comma.line) + shown(comma.cell) + " has a decimal comma, but " +
                         shown(point.cell) + " on line " + std::to_string(point.line) +
                         " has a decimal point",
                     "use one decimal mark throughout");
  }
  if (const Sighting either = first(&Census::either); either && !point && !comma) {
    throw InputError(
        at_line(either.line) + "the comma in " + shown(either.cell) + " may part the thousands",
        "pass --decimal . if it does, or --decimal , if it is the decimal mark");
  }
  return comma ? ',' : '.';
}

void collect_categories(Table& table, Column& column) {
  struct Seen {
    size_t line = 0;
    size_t count = 0;
  };
  std::map<std::string, Seen> seen;
  CsvReader rows = table.rows;
  for (Record row; rows.next(row);) {
    const std::string& cell = row.cells[column.index];
    if (!is_missing(cell)) ++seen.try_emplace(cell, Seen{row.line}).first->second.count;
  }
  std::string note = shown(column.name) + " has " + std::to_string(seen.size()) + " categories";
  bool named_one = false;
  for (const auto& [name, where] : seen) {
    column.categories.push_back(name);
    if (where.count == 1 && !std::exchange(named_one, true)) {
      note += "; " + shown(name) + " is on line " + std::to_string(where.line) +
              " alone, and may be misspelt";
    }
  }
  table.notes.push_back(note);
}

std::set<size_t> find_columns(const Header& header, const std::vector<std::string>& names,
                              const std::string& option) {
  std::set<size_t> found;
  for (const std::string& name : names) {
    // A heading may itself hold a comma.
    const bool is_heading = std::ranges::count(header.headings, name) > 0;
    std::istringstream list(name);
    for (std::string each; std::getline(list, each, is_heading ? '\0' : ',');) {
      found.insert(find_column(header, each, option));
    }
  }
  return found;
}

/// One message for all of them, or a table with five would take five tries.
[[noreturn]] void reject_text(const std::vector<Column>& columns, const std::vector<Census>& census,
                              size_t label) {
  const Sighting& text = census[columns[0].index].text;
  std::string problem = at_line(text.line) + shown(text.cell) + " in column " +
                        shown(columns[0].name) + " is not a number";
  std::string numbers;
  bool has_label = false;
  for (size_t at = 0; at < columns.size(); ++at) {
    numbers += (at == 0 ? "" : ",") + std::to_string(columns[at].index + 1);
    has_label = has_label || columns[at].index == label;
    if (at > 0 && at < 8)
      problem += (at == 1 ? "; there is text also in " : ", ") + shown(columns[at].name);
  }
  const bool one = columns.size() == 1;
  throw InputError(problem, "correct it, or pass --categorical " + numbers + " to read the column" +
                                (one ? "" : "s") + " as categories" +
                                (has_label ? ""
                                           : ", or --ignore " + numbers + " to leave " +
                                                 (one ? "it" : "them") + " out"));
}

/// Prices with a currency sign, weights with a unit, and names would each become a class.
void check_classes(const Table& table, const Column& label, const Sighting& first) {
  const size_t classes = label.categories.size();
  const bool are_amounts = classes > 32 && std::ranges::all_of(label.categories, is_amount);
  if (!are_amounts && (classes <= 10 || 2 * classes <= table.row_count)) return;
  throw InputError(at_line(first.line) + "the label " + shown(first.cell) +
                       " is not a number, and column " + shown(label.name) + " would make " +
                       std::to_string(classes) + " classes of " + std::to_string(table.row_count) +
                       " rows",
                   "write plain numbers there, or name another column with --label; if they are "
                   "classes, pass --categorical " +
                       std::to_string(label.index + 1));
}

}  // namespace

float Table::value(const Record& row, const Column& column) const {
  const std::string& cell = row.cells[column.index];
  if (is_missing(cell)) return std::numeric_limits<float>::quiet_NaN();
  if (const auto& names = column.categories; !names.empty()) {
    return static_cast<float>(std::ranges::lower_bound(names, cell) - names.begin());
  }
  const auto number = parse_number(cell, decimal);
  if (number && std::abs(*number) <= std::numeric_limits<float>::max()) {
    return static_cast<float>(*number);
  }
  const std::string where = at_line(row.line) + shown(cell) + " in column " + shown(column.name);
  if (number) throw InputError(where + " is too large for XGBoost", "leave the cell empty");
  throw InputError(where + " does not fit --decimal " + decimal, "correct the one or the other");
}

Table survey_table(std::string_view text, const TableOptions& options) {
  if (text.find_first_not_of(" \t\r\n") == std::string_view::npos) {
    throw InputError("it is empty", "check the step that wrote it");
  }
  const CsvShape shape = guess_shape(text);
  Table table{.rows = CsvReader(text, shape.delimiter)};
  Header header = read_header(table.rows, shape.columns, options);
  table.has_header = header.present;
  for (const size_t line : header.title_lines) {
    table.notes.push_back("line " + std::to_string(line) + " is taken for a title");
  }
  auto& headings = header.headings;
  // A delimiter at the end of the header alone adds no column.
  while (headings.size() > shape.columns && headings.back().empty()) headings.pop_back();

  std::vector<Census> census(headings.size());
  CsvReader rows = table.rows;
  for (Record row; shape.columns > 0 && rows.next(row); ++table.row_count) {
    check_width(row, census.size());
    for (size_t at = 0; at < census.size(); ++at) census[at].count(row.line, row.cells[at]);
  }
  if (table.row_count == 0) {
    throw InputError("it has no rows with a label and a feature",
                     "part two or more columns with commas, semicolons or tabs");
  }
  const auto is_padding = [&](size_t at) { return headings[at].empty() && !census[at].value; };
  while (headings.size() > 1 && is_padding(headings.size() - 1)) headings.pop_back();

  const size_t label =
      options.label.empty() ? headings.size() - 1 : find_column(header, options.label, "--label");
  const auto ignored = find_columns(header, options.ignored, "--ignore");
  const auto categorical = find_columns(header, options.categorical, "--categorical");
  if (ignored.contains(label)) {
    throw InputError("the label's column is also ignored", "name another one with --label");
  }

  std::set<std::string> names;
  std::vector<const Census*> numeric;
  std::vector<Column> with_text;
  bool leftmost = true;
  for (size_t at = 0; at < headings.size(); ++at) {
    if (at != label && is_padding(at)) continue;
    const bool is_index = std::exchange(leftmost, false) && header.present && headings[at].empty();
    if (ignored.contains(at)) continue;
    if (is_index && at != label) {
      // pandas and R write the row numbers so. In a sorted file they would give the label away.
      table.notes.emplace_back("the first column has no heading, and is taken for row numbers");
      continue;
    }
    Column column{at, headings[at].empty() ? "column" + std::to_string(at + 1) : headings[at]};
    while (!names.insert(column.name).second) column.name += "." + std::to_string(at + 1);
    if (categorical.contains(at) || (at == label && !census[at].number)) {
      collect_categories(table, column);
      if (!categorical.contains(at)) check_classes(table, column, census[at].text);
    } else if (census[at].text) {
      with_text.push_back(column);
    } else {
      numeric.push_back(&census[at]);
    }
    (at == label ? table.label : table.features.emplace_back()) = std::move(column);
  }
  if (!with_text.empty()) reject_text(with_text, census, label);
  if (table.features.empty()) {
    throw InputError("no column is left beside the label", "keep at least one feature");
  }
  table.decimal = options.decimal ? *options.decimal : choose_decimal(numeric);
  return table;
}

}  // namespace xgb_trainer
