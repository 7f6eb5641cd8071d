#pragma once

#include <fmt/core.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "launcher/model/job_record.hpp"
#include "launcher/system/table.hpp"

namespace gpulaunch {

/// Markup that foreign text cannot break out of: a string becomes Html only by being escaped, and
/// markup comes only from string literals.
class Html {
 public:
  Html() = default;
  /// One line of text. Control characters are shown as they are on a terminal: \x1b.
  explicit Html(std::string_view text);

  /// Fills the {} of a literal. Numbers and Html go in as they are, and anything else as text.
  template <size_t size, class... Values>
  static Html of(const char (&pattern)[size], const Values&... values) {
    Html html;
    html.markup_ = fmt::format(fmt::runtime(pattern), piece(values)...);
    return html;
  }

  Html& operator+=(const Html& more) {
    markup_ += more.markup_;
    return *this;
  }
  [[nodiscard]] bool empty() const { return markup_.empty(); }
  [[nodiscard]] const std::string& markup() const { return markup_; }

 private:
  template <class Value>
  static auto piece(const Value& value) {
    if constexpr (std::is_arithmetic_v<Value>) {
      return value;
    } else {
      return Html(value).markup_;
    }
  }

  std::string markup_;
};

/// The first row is the heading.
Html html_table(const std::vector<TableRow>& rows);

/// One HTML file that runs no script and fetches nothing.
std::string record_page(const JobRecord& record);

// Its parts. Each is empty if the record has nothing for it.
Html verification_html(const JobRecord& record);
Html curve_html(const JobRecord& record);
Html deep_html(const JobRecord& record);
Html pairs_html(const JobRecord& record);
Html timelines_html(const JobRecord& record);
Html startup_html(const JobRecord& record);
/// Sockets above, GPUs with their ranks below, and the links between.
Html draw_topology(const Machine& machine, const Plan& plan, std::optional<int> failed_rank);

}  // namespace gpulaunch
