#include "launcher/report/record/page.hpp"

#include <algorithm>
#include <cctype>
#include <cstring>

#include "launcher/model/catalog.hpp"
#include "runtime/base/text.hpp"
#include "runtime/json/json.hpp"

namespace gpulaunch {
namespace {

std::string valid_utf8(std::string text) {
  if (std::ranges::all_of(text, [](unsigned char byte) { return byte < 0x80; })) return text;
  return *Json::parse(Json(std::move(text)).compact()).as<std::string>();
}

constexpr std::string_view style =
#include "page.css.inc"
    ;

Html html_lines(const std::vector<std::string>& lines) {
  Html body;
  for (const std::string& line : lines) body += Html::of("{}\n", line);
  return lines.empty() ? body : Html::of("<pre>{}</pre>\n", body);
}

Html html_section(std::string_view id, std::string_view title, const Html& body) {
  return body.empty() ? body
                      : Html::of("<section id='{}'><h2>{}</h2>\n{}</section>\n", id, title, body);
}

std::string headline(const JobRecord& record) {
  const bool runs = record.command == "run";
  const std::string subject = runs                        ? "The job"
                              : record.command == "check" ? "The check"
                                                          : "The benchmark";
  if (!record.status) return subject + " had not finished when this was written";
  if (*record.status == 0) {
    return subject + (runs ? " succeeded" : " passed") +
           (verdict_of(record) == "warn" ? ", with warnings" : "");
  }
  if (std::ranges::none_of(record.attempts, &AttemptRecord::started))
    return subject + (runs ? " did not start" : " failed");
  const AttemptRecord& last = record.attempts.back();
  if (last.outcome.ending == Ending::interrupted) return "The job was interrupted";
  if (last.outcome.ending == Ending::timed_out) return "The job ran out of time";
  return last.cause_rank ? fmt::format("The job failed on rank {}", *last.cause_rank)
                         : "The job failed";
}

Html header_html(const JobRecord& record) {
  const Machine& machine = record.machine;
  std::vector<std::string> facts;
  if (record.status)
    facts.push_back(
        fmt::format("status {} after {}", *record.status, format_duration(record.elapsed)));
  if (!machine.hostname.empty()) facts.push_back(machine.hostname);
  if (const auto* driver = known(machine.driver)) facts.push_back("driver " + *driver);
  if (const auto* cuda = known(machine.cuda)) facts.push_back("CUDA " + *cuda);
  facts.push_back("started " + record.started);
  return Html::of(
      "<header class='{}'><h1>{}</h1>\n<p>{}<code>{}</code></p>\n{}<p "
      "class='aside'>{}</p></header>\n",
      verdict_of(record), headline(record),
      record.simulated ? Html::of("<span class='simulated'>SIMULATED</span> ") : Html(),
      record.argv.empty() ? "gpulaunch " + record.command : shell_command(record.argv),
      verification_html(record), join(facts, " · "));
}

Html findings_html(Findings findings) {
  std::ranges::stable_sort(findings, {}, &Finding::severity);
  Html html;
  for (const Finding& finding : findings) {
    Html body = html_lines(finding.evidence);
    if (!finding.fix.empty()) body += Html::of("<p>Fix: <code>{}</code></p>\n", finding.fix.text());
    // The reader may have no gpulaunch to ask.
    if (const CatalogEntry* entry = find_catalog_entry(finding.id.name())) {
      body +=
          Html::of("<details><summary>What this means</summary><p>{}</p></details>\n", entry->text);
    }
    html += Html::of(
        "<div class='finding {0}'><h3><span class='id'>{0}[{1}]</span> {2}</h3>\n{3}</div>\n",
        enum_names(finding.severity)[static_cast<size_t>(finding.severity)], finding.id.name(),
        finding.summary, body);
  }
  return html;
}

std::string exit_text(const RankExit& exit) {
  if (exit.unkillable) return "could not be killed";
  const std::string how = exit.signal != 0
                              ? fmt::format("signal {} ({})", exit.signal, ::strsignal(exit.signal))
                              : fmt::format("status {}", exit.code);
  return fmt::format("{} after {}{}", how, format_duration(exit.after),
                     exit.told_to_stop ? ", when told to stop" : "");
}

Html ranks_html(const JobRecord& record) {
  std::vector<TableRow> rows{{"Rank", "Host", "GPUs", "CPUs"}};
  std::map<int, std::string> endings;
  if (!record.attempts.empty()) {
    rows[0].emplace_back("Ended with");
    for (const RankExit& exit : record.attempts.back().outcome.exits)
      endings[exit.rank] = exit_text(exit);
  }
  for (const RankPlan& rank : record.plan.ranks) {
    std::vector<std::string> gpus;
    for (const Device& gpu : rank.gpus)
      gpus.push_back(
          fmt::format("{} ({})", static_cast<unsigned>(gpu.index), short_uuid(gpu.uuid)));
    rows.push_back({std::to_string(rank.rank), rank.host, gpus.empty() ? "none" : join(gpus, ", "),
                    rank.cpus.empty() ? "not bound" : format_ranges(rank.cpus)});
    if (!record.attempts.empty()) rows.back().push_back(endings[rank.rank]);
  }
  return html_table(rows);
}

Html attempts_html(const JobRecord& record) {
  if (record.attempts.size() < 2 && record.bad.empty()) return {};
  std::vector<TableRow> rows{{"Attempt", "Ran for", "Status", "Cause", "Left out", "Time lost"}};
  for (const AttemptRecord& attempt : record.attempts) {
    rows.push_back({std::to_string(attempt.number),
                    attempt.started ? format_duration(attempt.outcome.elapsed) : "did not start",
                    std::to_string(attempt.outcome.status),
                    attempt.cause ? to_text(*attempt.cause) : "", attempt.left_out.text(),
                    attempt.lost_s ? format_duration(from_seconds(*attempt.lost_s)) : ""});
  }
  Html html = record.attempts.empty() ? Html() : html_table(rows);
  if (!record.bad.empty()) html += Html::of("<p>Lost or faulty: {}</p>\n", record.bad.text());
  return html;
}

Html output_html(const JobRecord& record) {
  Html html;
  for (const AttemptRecord& attempt : record.attempts) {
    for (const RankExit& exit : attempt.outcome.exits) {
      Html streams;
      for (const std::string* stream : {&exit.last_stdout, &exit.last_stderr}) {
        if (trim(*stream).empty()) continue;
        const auto lines = split(trim(*stream), '\n');
        streams +=
            Html::of("<p class='aside'>{}</p>{}", stream == &exit.last_stdout ? "stdout" : "stderr",
                     html_lines({lines.begin(), lines.end()}));
      }
      if (streams.empty()) continue;
      html +=
          Html::of("<details><summary>Rank {}{}: {}</summary>\n{}</details>\n", exit.rank,
                   record.attempts.size() > 1 ? fmt::format(", attempt {}", attempt.number) : "",
                   exit_text(exit), streams);
    }
  }
  return html;
}

}  // namespace

Html::Html(std::string_view text) {
  for (const char byte : valid_utf8(printable(text))) {
    if (contains("<>&\"'", {&byte, 1})) {
      markup_ += fmt::format("&#{};", static_cast<int>(byte));
    } else {
      markup_ += byte;
    }
  }
}

Html html_table(const std::vector<TableRow>& rows) {
  Html body;
  for (const auto& row : rows) {
    Html cells;
    for (const std::string& cell : row) {
      cells += &row == rows.data() ? Html::of("<th>{}</th>", cell) : Html::of("<td>{}</td>", cell);
    }
    body += Html::of("<tr>{}</tr>\n", cells);
  }
  return rows.size() < 2 ? Html() : Html::of("<div class='wide'><table>\n{}</table></div>\n", body);
}

std::string record_page(const JobRecord& record) {
  const std::optional<int> cause =
      record.attempts.empty() ? std::nullopt : record.attempts.back().cause_rank;
  Html mapping = draw_topology(record.machine, record.plan, cause);
  mapping += ranks_html(record);

  std::string collective = record.collective;
  collective[0] = static_cast<char>(std::toupper(collective[0]));

  Html body = header_html(record);
  body += html_section("findings", "Findings", findings_html(record.findings));
  body += html_section("deep", "GPUs side by side", deep_html(record));
  body += html_section("attempts", "Attempts", attempts_html(record));
  body += html_section("mapping", "Mapping", mapping);
  body += html_section("curve", collective, curve_html(record));
  body += html_section("pairs", "Pairs", pairs_html(record));
  body += html_section("use", "GPU use", timelines_html(record));
  body += html_section("startup", "Start-up", startup_html(record));
  body += html_section("output", "Last output of the ranks that failed", output_html(record));
  return fmt::format(
      "<!DOCTYPE html>\n<html lang='en'><head><meta charset='utf-8'>\n"
      "<meta http-equiv='Content-Security-Policy' content=\"default-src 'none'; style-src "
      "'unsafe-inline'\">\n"
      "<meta name='viewport' content='width=device-width, initial-scale=1'>\n"
      "<title>gpulaunch: {}</title>\n<style>\n{}</style></head>\n<body>\n{}</body></html>\n",
      Html(headline(record)).markup(), style, body.markup());
}

}  // namespace gpulaunch
