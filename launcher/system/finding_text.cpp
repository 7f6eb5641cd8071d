#include "launcher/system/finding_text.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <array>

#include "runtime/base/environment.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {

std::string format_finding(const Finding& finding, bool colour) {
  constexpr std::array colours{31, 33, 36};
  const auto severity = static_cast<size_t>(finding.severity);
  std::string label =
      fmt::format("{}[{}]", enum_names(finding.severity)[severity], printable(to_text(finding.id)));
  if (colour) label = fmt::format("\x1b[1;{}m{}\x1b[0m", colours.at(severity), label);

  std::string text = fmt::format("{}: {}\n", label, printable(finding.summary));
  for (const std::string& line : finding.evidence) text += fmt::format("  {}\n", printable(line));
  if (!finding.fix.empty()) text += fmt::format("  fix: {}\n", printable(finding.fix.text()));
  if (finding.skippable && finding.severity == Severity::error) {
    std::vector<std::string> ids = finding.skip_with.value_or(std::vector<std::string>{});
    ids.insert(ids.begin(), to_text(finding.id));
    text += fmt::format("  to go on regardless: --skip-check {}\n", printable(join(ids, ",")));
  }
  return text;
}

std::string format_findings(const Findings& findings, bool colour) {
  std::string text;
  for (const Severity severity : {Severity::note, Severity::warning, Severity::error}) {
    for (const Finding& finding : findings) {
      if (finding.severity == severity) text += format_finding(finding, colour);
    }
  }
  return text;
}

bool is_screen(int fd) { return ::isatty(fd) != 0 && !own_variable("OMPI_COMM_WORLD_RANK"); }

bool wants_colour(int fd) {
  return is_screen(fd) && own_variable("NO_COLOR").value_or("").empty() &&
         own_variable("TERM").value_or("dumb") != "dumb";
}

}  // namespace gpulaunch
