#include <fmt/core.h>

#include <algorithm>

#include "launcher/cli/help.hpp"
#include "launcher/commands/log_files.hpp"
#include "launcher/model/catalog.hpp"
#include "launcher/report/json_document.hpp"
#include "launcher/system/finding_text.hpp"
#include "launcher/system/print.hpp"
#include "runtime/base/files.hpp"
#include "runtime/base/text.hpp"
#include "runtime/json/codec.hpp"

namespace gpulaunch {
namespace {

struct ExplainOptions {
  bool json = false;
  bool list = false;
  bool markdown = false;
};

// People paste "error[mask-out-of-range]:" whole.
std::string id_in(std::string_view word) {
  const size_t open = word.find('[');
  const size_t close = word.find(']');
  if (open < close && close != std::string_view::npos)
    word = word.substr(open + 1, close - open - 1);
  std::string id = to_lower(trim(word));
  std::replace(id.begin(), id.end(), '_', '-');
  return id;
}

[[noreturn]] void reject_unknown(const std::string& word) {
  const bool is_job = word == "last" || parse_integer<int>(word);
  reject_usage(
      fmt::format("'{}' is neither a file nor the id of a finding", word),
      is_job ? "for one of your jobs: gpulaunch jobs show " + word
             : "gpulaunch explain " + closest_word(id_in(word), catalog_ids()).value_or("--list"));
}

int explain_entries(const std::vector<CatalogEntry>& entries, bool json) {
  std::vector<std::string> texts;
  Json::Array list;
  for (const CatalogEntry& entry : entries) {
    texts.push_back(fmt::format("{}: {}\n\n{}", entry.id, entry.title, wrap(entry.text, 80)));
    list.push_back(Json()
                       .set("id", encode(entry.id))
                       .set("title", encode(entry.title))
                       .set("text", encode(entry.text)));
  }
  return print(json ? json_document(false, {}).set("entries", Json(list)).pretty()
                    : join(texts, "\n"));
}

std::string catalog_list() {
  std::string text;
  std::string_view section;
  for (const CatalogEntry& entry : catalog()) {
    if (entry.section != section)
      text += fmt::format("{}{}\n", text.empty() ? "" : "\n", entry.section);
    section = entry.section;
    text += fmt::format("  {:28} {}\n", entry.id, entry.title);
  }
  return text;
}

int explain(const ExplainOptions& options, std::vector<std::string> operands) {
  if (options.list || options.markdown) {
    if (!operands.empty())
      reject_usage("--list and --markdown take no id or file", "gpulaunch explain --list");
    if (options.json) return explain_entries(catalog(), true);
    return print(options.markdown ? std::string(catalog_markdown()) : catalog_list());
  }
  if (operands.empty()) {
    if (::isatty(STDIN_FILENO) != 0) {
      reject_usage("explain needs a finding's id, or a job's logs",
                   "gpulaunch explain slurm-1234.out");
    }
    operands = {"-"};
  }
  std::vector<CatalogEntry> entries;
  for (const std::string& word : operands) {
    if (word == "-" || path_exists(word)) continue;
    if (const CatalogEntry* entry = find_catalog_entry(id_in(word))) {
      entries.push_back(*entry);
    } else if (word.find_first_of("./") == std::string::npos) {
      reject_unknown(word);
    }
  }
  if (entries.size() == operands.size()) return explain_entries(entries, options.json);
  if (!entries.empty())
    reject_usage("explain takes ids or logs, but not both at once", "run it once for each");
  const auto [findings, simulated] = explain_files(operands);
  if (options.json) return print(json_document(simulated, findings).pretty());
  return print((simulated ? "SIMULATED machine\n" : "") +
               format_findings(findings, wants_colour(STDOUT_FILENO)));
}

Action define_explain(Options& options) {
  auto& chosen = options.make_request<ExplainOptions>();
  options.flag("--json", "Print the result as JSON.", chosen.json);
  options.flag("--list", "List every finding's id and title.", chosen.list);
  options.flag("--markdown", "Print every finding's text, as a Markdown page.", chosen.markdown);
  return [&](const Invocation& invocation) {
    warn_of_ignored_options(invocation,
                            {{chosen.json, "--markdown", "with --json"},
                             {chosen.markdown && !chosen.json, "--list", "with --markdown"}});
    return explain(chosen, invocation.operands);
  };
}

}  // namespace

const Command explain_command{
    .name = "explain",
    .usage = "ID | FILE... | -",
    .summary = "Say why a job failed, from any log; or what an error's id means.",
    .examples =
        "gpulaunch explain mask-out-of-range\n"
        "gpulaunch explain slurm-1234.out logs/\n"
        "torchrun --nproc-per-node 4 train.py 2>&1 | gpulaunch explain -",
    .operands = Operands::anywhere,
    .define = define_explain,
};

}  // namespace gpulaunch
