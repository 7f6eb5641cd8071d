// Weighs the events of one log against what followed them.

#include <algorithm>
#include <iterator>

#include "launcher/diagnose/logs/log_line.hpp"
#include "launcher/diagnose/logs/log_match.hpp"
#include "launcher/diagnose/logs/vocabulary.hpp"
#include "runtime/base/excerpt.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {
namespace {

constexpr size_t most_matches = 24;
constexpr uint64_t lines_to_survive = 50;
constexpr size_t complaint_bytes = 8 << 10;

// As simulations and benchmarks print their progress.
bool is_row_of_numbers(std::string_view line) {
  const auto words = split_words(remove_labels(line).text);
  return words.size() > 1 && std::ranges::all_of(words, [](std::string_view word) {
           return word.find_first_not_of("0123456789.eE+-") == std::string_view::npos &&
                  word.back() >= '0' && word.back() <= '9';
         });
}

// One sign of progress is too little: a progress bar is drawn once more as its process dies.
bool shows_work(std::string_view text) {
  const auto lines = split(text, '\n');
  if (std::ranges::any_of(lines, is_row_of_numbers)) return true;
  int signs = 0;
  for (const Signature& signature : signatures()) {
    if (signature.role.value_or(LogRole::cause) >= LogRole::noise) continue;
    std::vector<Pattern> present;
    std::ranges::copy_if(signature.patterns, std::back_inserter(present),
                         [&](const Pattern& pattern) { return pattern.find(text); });
    if (present.empty()) continue;
    for (const std::string_view line : lines) {
      Captures captures;
      const bool is_sign =
          std::ranges::any_of(present,
                              [&](const Pattern& pattern) { return pattern.find(line); }) &&
          !remove_labels(line).text.starts_with("  ") && signature.holds({.error = line}, captures);
      if (is_sign && (signature.role == LogRole::success || ++signs == 2)) return true;
    }
  }
  return false;
}

// What follows the line at which the job is known to have failed, such as a script's "Training
// complete", shows nothing.
bool went_on_after(const LogEvent& event, const LogPlace& end, uint64_t failed_at) {
  const std::string following = event.last.text_after(32 << 10);
  if (failed_at > event.last.line) {
    size_t size = 0;
    for (uint64_t line = event.last.line; line < failed_at && size < following.size(); ++line)
      size = std::min(following.find('\n', size), following.size()) + 1;
    return shows_work(std::string_view(following).substr(0, size));
  }
  const bool is_far =
      event.last.blocks != end.blocks && event.last.blocks->after != end.blocks->here;
  return shows_work(following) || (is_far && shows_work(end.text_before(16 << 10)));
}

bool ends_process(const LogMatch& match) {
  return match.uncaught || match.role == LogRole::death || match.role == LogRole::verdict ||
         (match.role == LogRole::wrapper && match.id == "rank-failed" && !match.raised);
}

bool looks_like_error(std::string_view line) {
  const auto is_signature = [&](const PhraseIndex::Hit& hit) {
    const Pattern* const pattern = vocabulary().phrases[hit.phrase].pattern;
    return pattern != nullptr && pattern->find(line);
  };
  const auto words = {"ERROR", "Error:", "error:", "Error ", "FATAL", "Fatal", "fatal"};
  const auto* const word =
      std::ranges::find_if(words, [&](const char* which) { return contains(line, which); });
  return word != words.end() && !line.starts_with("  ") && !is_warning(line, line.find(*word)) &&
         std::ranges::none_of(vocabulary().index.search(line), is_signature);
}

// Where a launcher says only that the program failed, its last complaint is the best there is.
std::optional<LogEvent> find_complaint(const LogPlace& end) {
  const auto text = std::make_shared<std::string>(end.text_before(complaint_bytes));
  const auto lines = split(*text, '\n');
  LogPlace place{std::make_shared<Blocks>(Blocks{std::make_shared<std::string>(), text}), 0,
                 end.line - std::min<uint64_t>(end.line, lines.size())};
  for (const std::string_view line : lines) {
    ++place.line;
    place.offset = static_cast<size_t>(line.data() - text->data()) + line.size();
    const LabelledLine labelled = remove_labels(line);
    if (!looks_like_error(labelled.text) || shows_work(place.text_after(complaint_bytes))) continue;
    const int rank = labelled.rank.value_or(unlabelled);
    return LogEvent{.kind = LogEvent::Kind::complaint,
                    .messages = {{std::string(labelled.text)}},
                    .rank = rank,
                    .ranks = {rank},
                    .first = place,
                    .last = place};
  }
  return std::nullopt;
}

// The event's match, unless it is too slight to count even if the job failed.
std::optional<LogMatch> weigh(const LogEvent& event, const std::vector<std::string_view>& log) {
  std::optional<LogMatch> match = match_event(event, log);
  // A wrapper with no fix does not even show a failure: Ctrl-C raises it too.
  if (!match || (match->role == LogRole::wrapper && match->signature->fixes.empty()))
    return std::nullopt;
  // A plain traceback that starts in the middle of a program was printed by whoever caught it.
  match->caught = event.kind == LogEvent::Kind::raised && !match->uncaught && event.margin.empty();
  match->text = shorten(match->text, 600);
  if (event.kind == LogEvent::Kind::complaint) match->role = LogRole::survived;
  const bool counts_as_warning = match->role == LogRole::hint || match->role == LogRole::degraded ||
                                 match->role == LogRole::verdict ||
                                 (match->signature != nullptr && match->signature->even_as_warning);
  if (!event.warning || counts_as_warning) return match;
  if (match->role != LogRole::cause && match->role != LogRole::death) return std::nullopt;
  match->role = LogRole::warned;
  return match;
}

// What a rank says last, of a lost peer, can outweigh what it said before.
bool is_outweighed(const LogMatch& match, const LogMatch& effect) {
  if (effect.role != LogRole::effect) return false;
  const bool same_rank = std::ranges::count(effect.ranks, match.rank) > 0;
  if (match.role == LogRole::vague && match.id == "library-error")
    return same_rank || match.rank == unlabelled || effect.rank == unlabelled;
  return same_rank && match.role == LogRole::cause && !match.raised &&
         effect.line > match.last_line + lines_to_survive;
}

bool warns_of_no_gpu(const LogMatch& match, const LogEvent& event) {
  return event.warning && match.role == LogRole::cause &&
         is_one_of(match.id,
                   "driver-too-old driver-mismatch driver-stub driver-failed fabric-manager-down "
                   "gpu-unavailable");
}

// An error of no known kind may show it only in its source line: `rank % device_count()`.
bool may_need_gpu(const LogMatch& match, const LogEvent& event) {
  std::string text;
  for (const LogEvent::Message& message : event.messages) {
    text += to_lower(message.text);
    if (match.role != LogRole::error) continue;
    for (const std::string_view line : split(message.frames, '\n')) {
      const size_t after_path = line.rfind("\", line ");
      text += to_lower(line.substr(after_path == std::string_view::npos ? 0 : after_path));
    }
  }
  const auto words = {"cuda",   "cudnn",  "cublas", "gpu",       "cpu",   "nccl",
                      "nvidia", "device", "triton", "accelerat", "'half'"};
  return std::ranges::any_of(words, [&](const char* word) { return contains(text, word); });
}

// PyTorch only warns that it cannot use the GPU. That is the cause if the program then fails for
// want of one, but not if it goes on with the CPU and fails of something else.
LogRole role_of_gpu_warning(size_t place, const std::vector<LogMatch>& matches,
                            const std::vector<const LogEvent*>& origins) {
  const LogMatch& warning = matches[place];
  LogRole role = warning.role;
  for (size_t i = place + 1; i < matches.size(); ++i) {
    const LogMatch& later = matches[i];
    if (!later.raised || later.caught || later.role < LogRole::effect) continue;
    if (may_need_gpu(later, *origins[i])) return warning.role;
    const bool same_rank =
        warning.rank == later.rank || std::ranges::count(later.ranks, warning.rank) > 0;
    if (later.is_own_failure() && (same_rank || warning.rank == unlabelled)) {
      role = LogRole::degraded;
    } else if (same_rank && role == LogRole::cause) {
      role = LogRole::survived;
    }
  }
  return role;
}

}  // namespace

std::vector<LogMatch> match_events(std::vector<LogEvent> events, const LogPlace& end,
                                   const std::vector<std::string_view>& log) {
  if (auto complaint = find_complaint(end)) events.push_back(std::move(*complaint));
  std::vector<LogMatch> matches;
  std::vector<const LogEvent*> origins;
  uint64_t failed_at = 0;
  for (const LogEvent& event : events) {
    auto match = weigh(event, log);
    if (!match) continue;
    if (ends_process(*match)) failed_at = std::max(failed_at, match->last_line);
    matches.push_back(std::move(*match));
    origins.push_back(&event);
  }
  for (size_t i = 0; i < matches.size(); ++i) {
    LogMatch& match = matches[i];
    if (ends_process(match) || match.role == LogRole::degraded ||
        !went_on_after(*origins[i], end, failed_at))
      continue;
    match.role =
        origins[i]->warning || match.role == LogRole::hint || match.role == LogRole::wrapper
            ? LogRole::noise
            : LogRole::survived;
  }
  for (size_t i = 0; i < matches.size(); ++i) {
    if (warns_of_no_gpu(matches[i], *origins[i]))
      matches[i].role = role_of_gpu_warning(i, matches, origins);
  }
  std::erase_if(matches, [](const LogMatch& match) { return match.role == LogRole::noise; });
  for (LogMatch& match : matches) {
    if (std::ranges::any_of(matches,
                            [&](const LogMatch& other) { return is_outweighed(match, other); }))
      match.role = LogRole::survived;
  }
  std::ranges::stable_sort(matches, tells_more);
  matches.resize(std::min(matches.size(), most_matches));
  return matches;
}

bool tells_more(const LogMatch& left, const LogMatch& right) {
  if (left.role != right.role) return left.role > right.role;
  if (left.role == LogRole::survived) return left.last_line > right.last_line;
  return left.role == LogRole::error && !left.caught && right.caught;
}

}  // namespace gpulaunch
