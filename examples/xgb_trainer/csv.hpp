#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace xgb_trainer {

struct Record {
  size_t line = 0;                 // Where it starts, from 1.
  std::vector<std::string> cells;  // Unquoted, and without the blanks around them.
};

/// Splits text into records as RFC 4180 does, with any line ending. A space as the delimiter
/// stands for any run of blanks. A copy goes on from the same place, on its own.
class CsvReader {
 public:
  CsvReader(std::string_view text, char delimiter) : rest_(text), delimiter_(delimiter) {}

  /// Reads the next record that has anything in it. False at the end. Throws InputError.
  bool next(Record& record);

 private:
  void skip_blanks();
  void read_cell(std::string& cell);
  void read_quoted(std::string& cell);
  [[nodiscard]] bool at_line_end() const;

  std::string_view rest_;
  char delimiter_;
  size_t line_ = 1;
};

struct CsvShape {
  char delimiter = ',';
  size_t columns = 0;  // 0 if no delimiter splits the lines.
};

/// The delimiter that splits most of the first records into the same number of cells.
CsvShape guess_shape(std::string_view text);

}  // namespace xgb_trainer
