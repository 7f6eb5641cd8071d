#include "launcher/cluster/host_list.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "runtime/base/error.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {
namespace {

constexpr size_t most_hosts = 1 << 16;

int read_slots(std::string_view text) {
  const int slots = parse_integer<uint16_t>(text).value_or(0);
  if (slots < 1) throw Failure(fmt::format("'{}' is not a number of ranks", text));
  return slots;
}

// A name goes on to mpirun and ssh, where one with a leading dash would be an option.
void check_name(std::string_view name) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '.' || c == '-' || c == '_' || c == '@';
  };
  if (name.empty() || name.starts_with('-') || !std::ranges::all_of(name, is_plain)) {
    throw Failure(fmt::format("'{}' is not a host name", name));
  }
}

std::vector<std::string> expand_numbers(std::string_view list) {
  std::vector<std::string> numbers;
  for (const std::string_view range : split(list, ',')) {
    // Not parse_ranges: the number in a node's name can be far larger than any CPU's.
    const auto ends = split(range, '-');
    const auto first = parse_integer<uint64_t>(trim(ends.front()));
    const auto last = parse_integer<uint64_t>(trim(ends.back()));
    if (ends.size() > 2 || !first || !last || *first > *last)
      throw Failure(fmt::format("'[{}]' is not a list of numbers", list));
    if (*last - *first >= most_hosts - numbers.size()) throw Failure("it names too many hosts");
    for (uint64_t step = 0; step <= *last - *first; ++step)
      numbers.push_back(fmt::format("{:0{}}", *first + step, ends.front().size()));
  }
  return numbers;
}

std::vector<std::string> expand_name(std::string_view pattern) {
  std::vector<std::string> names{""};
  for (size_t open = 0; (open = pattern.find('[')) != std::string_view::npos;) {
    const size_t close = pattern.find(']', open);
    if (close == std::string_view::npos) throw Failure("a '[' is not closed");
    const auto numbers = expand_numbers(pattern.substr(open + 1, close - open - 1));
    if (names.size() * numbers.size() > most_hosts) throw Failure("it names too many hosts");
    std::vector<std::string> longer;
    for (const std::string& name : names) {
      for (const std::string& number : numbers) {
        longer.push_back(fmt::format("{}{}{}", name, pattern.substr(0, open), number));
      }
    }
    names = std::move(longer);
    pattern.remove_prefix(close + 1);
  }
  for (std::string& name : names) check_name(name += pattern);
  return names;
}

class HostCollector {
 public:
  void add(std::string_view entry, std::optional<int> slots) {
    if (const size_t colon = entry.find(':'); colon != std::string_view::npos) {
      slots = read_slots(entry.substr(colon + 1));
      entry = entry.substr(0, colon);
    }
    for (const std::string& name : expand_name(entry)) {
      const auto [place, is_new] = places_.emplace(name, hosts_.size());
      if (is_new) {
        hosts_.push_back({name, slots});
      } else {
        std::optional<int>& total = hosts_[place->second].slots;
        total = total.value_or(1) + slots.value_or(1);
      }
    }
  }

  std::vector<HostSlots> finish() {
    if (hosts_.empty()) throw Failure("it names no host");
    return std::move(hosts_);
  }

 private:
  std::vector<HostSlots> hosts_;
  std::map<std::string, size_t> places_;
};

void read_hostfile_line(std::string_view line, HostCollector& hosts) {
  std::string tight;  // "slots = 4" is also read.
  for (const std::string_view piece : split(line.substr(0, line.find('#')), '=')) {
    tight += std::string(trim(piece)) + '=';
  }
  tight.pop_back();
  const auto words = split_words(tight);
  if (words.empty()) return;
  std::optional<int> slots;
  std::optional<int> most_slots;
  for (size_t i = 1; i < words.size(); ++i) {
    const std::string word = to_lower(words[i]);
    if (word.starts_with("slots=")) {
      slots = read_slots(word.substr(6));
    } else if (parse_integer<int>(word)) {
      slots = read_slots(word);
    } else if (word.starts_with("max_slots=") || word.starts_with("max-slots=")) {
      // Open MPI writes 0 for no limit.
      if (word.substr(10) != "0") most_slots = read_slots(word.substr(10));
    } else {
      throw Failure(fmt::format("'{}' follows the host, where only slots=N may", words[i]));
    }
  }
  hosts.add(words.front(), slots ? slots : most_slots);
}

}  // namespace

std::vector<HostSlots> parse_hosts(std::string_view text) {
  std::string spaced(text);
  bool in_brackets = false;
  for (char& c : spaced) {
    if (c == '[' || c == ']') in_brackets = c == '[';
    if ((c == ',' || c == ';') && !in_brackets) c = ' ';
  }
  HostCollector hosts;
  for (const std::string_view entry : split_words(spaced)) hosts.add(entry, std::nullopt);
  return hosts.finish();
}

std::vector<HostSlots> parse_hostfile(std::string_view text) {
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    throw Failure("it is UTF-16: save it as UTF-8");
  }
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  HostCollector hosts;
  int number = 0;
  for (const std::string_view line : split(text, contains(text, "\n") ? '\n' : '\r')) {
    ++number;
    try {
      read_hostfile_line(line, hosts);
    } catch (const Failure& failure) {
      throw Failure(fmt::format("line {}: {}", number, failure.what()));
    }
  }
  return hosts.finish();
}

std::string name_hosts(const std::vector<std::string>& hosts) {
  constexpr size_t most_named = 6;
  if (hosts.size() <= 1) return join(hosts, "");
  if (hosts.size() > most_named) {
    return fmt::format("{} and {} more", join({hosts.begin(), hosts.begin() + most_named}, ", "),
                       hosts.size() - most_named);
  }
  return join({hosts.begin(), hosts.end() - 1}, ", ") + " and " + hosts.back();
}

}  // namespace gpulaunch
