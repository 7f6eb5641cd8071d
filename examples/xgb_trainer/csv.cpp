#include "csv.hpp"

#include <algorithm>
#include <map>

#include "input_error.hpp"

namespace xgb_trainer {
namespace {

void trim(std::string& cell) {
  // Tables copied from web pages are padded with no-break spaces.
  for (size_t at = 0; (at = cell.find("\xc2\xa0", at)) != std::string::npos;) {
    cell.replace(at, 2, " ");
  }
  cell.erase(cell.find_last_not_of(" \t") + 1);
  cell.erase(0, cell.find_first_not_of(" \t"));
}

}  // namespace

bool CsvReader::at_line_end() const {
  return rest_.empty() || rest_.front() == '\n' || rest_.front() == '\r';
}

void CsvReader::skip_blanks() {
  rest_.remove_prefix(
      std::min(rest_.size(), rest_.find_first_not_of(delimiter_ == '\t' ? " " : " \t")));
}

void CsvReader::read_quoted(std::string& cell) {
  const size_t first_line = line_;
  cell.clear();
  while (rest_.starts_with('"')) {
    const size_t end = rest_.find('"', 1);
    if (end == std::string_view::npos) {
      throw InputError(at_line(first_line) + "a quote opens here and never closes",
                       "close it, or remove it");
    }
    cell += rest_.substr(1, end - 1);
    rest_.remove_prefix(end + 1);
    if (rest_.starts_with('"')) cell += '"';
  }
  line_ += static_cast<size_t>(std::ranges::count(cell, '\n'));
  if (delimiter_ != ' ') skip_blanks();
  if (!at_line_end() && rest_.front() != delimiter_) {
    throw InputError(at_line(first_line) + "text follows the closing quote of " + shown(cell),
                     "close each quote at its cell's end, and write a quote inside as \"\"");
  }
}

void CsvReader::read_cell(std::string& cell) {
  skip_blanks();
  if (rest_.starts_with('"')) {
    read_quoted(cell);
  } else {
    const auto end = std::ranges::find_if(rest_, [&](char c) {
      return c == delimiter_ || c == '\n' || c == '\r' || (delimiter_ == ' ' && c == '\t');
    });
    cell.assign(rest_.begin(), end);
    rest_.remove_prefix(cell.size());
  }
  trim(cell);
}

bool CsvReader::next(Record& record) {
  while (!rest_.empty()) {
    record.line = line_;
    record.cells.clear();
    while (true) {
      read_cell(record.cells.emplace_back());
      skip_blanks();
      if (at_line_end()) break;
      if (delimiter_ != ' ') rest_.remove_prefix(1);
    }
    rest_.remove_prefix(rest_.starts_with("\r\n") ? 2 : std::min<size_t>(1, rest_.size()));
    ++line_;
    if (!std::ranges::all_of(record.cells, &std::string::empty)) return true;
  }
  return false;
}

CsvShape guess_shape(std::string_view text) {
  constexpr int sample_records = 100;
  CsvShape best;
  int best_votes = 0;
  // A tie goes to the earlier: between semicolons or tabs, a comma is a decimal mark.
  for (const char delimiter : {'\t', ';', '|', ',', ' '}) {
    std::map<size_t, int> votes;
    CsvReader reader(text, delimiter);
    Record record;
    try {
      for (int count = 0; count < sample_records && reader.next(record); ++count) {
        const size_t columns = record.cells.size();
        // Spaces also split titles, and the cells of "1, 2, 3", so they have to win clearly.
        if (columns > 1 && (votes[columns] += delimiter == ' ' ? 1 : 2) > best_votes) {
          best = {delimiter, columns};
          best_votes = votes[columns];
        }
      }
    } catch (const InputError&) {
      // Quotes are misplaced under a wrong delimiter. Under the right one, reading reports it.
    }
  }
  return best;
}

}  // namespace xgb_trainer
