#include "launcher/verify/pair_search.hpp"

#include <algorithm>

namespace gpulaunch {
namespace {

constexpr int most_extra_rounds = 3;

PartPair ordered(int one, int other) { return {std::min(one, other), std::max(one, other)}; }

}  // namespace

PairSearch::PairSearch(int parts, int clean_rounds)
    : parts_(parts),
      // Of three, two pairs hold the bad one and are equally slow: only the third shows it.
      clean_rounds_(std::max(clean_rounds, parts == 3 ? 3 : 1 + parts % 2)) {}

std::vector<PartPair> PairSearch::next_round() {
  if (rounds_++ >= clean_rounds_ + most_extra_rounds) return {};
  const std::vector<Standing> all = standings();
  const auto is_cleared = [&](int part) { return all[part].cleared; };
  std::vector<int> suspects;
  std::vector<int> untested;
  bool any_bad = false;
  bool any_cleared = false;
  for (int part = 0; part < parts_; ++part) {
    const std::vector<int>& bad_with = all[part].bad_with;
    any_bad = any_bad || !bad_with.empty();
    any_cleared = any_cleared || all[part].cleared;
    if (all[part].cleared) continue;
    const bool convicted =
        bad_with.size() > 1 && std::any_of(bad_with.begin(), bad_with.end(), is_cleared);
    if (!convicted) (bad_with.empty() ? untested : suspects).push_back(part);
  }
  if (!any_bad) return rounds_ <= clean_rounds_ ? next_of_round_robin() : std::vector<PartPair>{};
  // With no good pair in three rounds, the fault is in what they all share.
  if (!any_cleared) return rounds_ <= 3 ? next_of_round_robin() : std::vector<PartPair>{};
  suspects.insert(suspects.end(), untested.begin(), untested.end());
  return pair_with_cleared(suspects, all);
}

std::vector<PartPair> PairSearch::pair_with_cleared(const std::vector<int>& suspects,
                                                    const std::vector<Standing>& all) const {
  std::vector<PartPair> round;
  std::vector<bool> taken(all.size());
  for (const int suspect : suspects) {
    for (int partner = 0; partner < parts_; ++partner) {
      const PartPair pair = ordered(suspect, partner);
      if (!all[partner].cleared || taken[partner] || results_.contains(pair)) continue;
      taken[partner] = true;
      round.push_back(pair);
      break;
    }
  }
  return round;
}

/// The circle method: the last seat stays, the rest turn, and every two meet once.
std::vector<PartPair> PairSearch::next_of_round_robin() {
  const int turning = parts_ + parts_ % 2 - 1;
  if (turn_ >= turning) return {};
  std::vector<PartPair> round;
  if (turning < parts_) round.push_back(ordered(turn_, turning));
  for (int step = 1; step <= turning / 2; ++step) {
    round.push_back(ordered((turn_ + step) % turning, (turn_ + turning - step) % turning));
  }
  ++turn_;
  return round;
}

std::optional<double> PairSearch::usual_speed() const {
  std::vector<double> speeds;
  for (const auto& [pair, result] : results_) {
    if (!result.failed && result.speed) speeds.push_back(*result.speed);
  }
  if (speeds.empty()) return std::nullopt;
  // Above the median, since one bad part among few is in half of the pairs.
  std::sort(speeds.begin(), speeds.end());
  return speeds[speeds.size() * 3 / 4];
}

std::vector<PairSearch::Standing> PairSearch::standings() const {
  const double least_speed = usual_speed().value_or(0) * 0.6;
  std::vector<Standing> all(static_cast<size_t>(parts_));
  for (const auto& [pair, result] : results_) {
    if (result.failed || (result.speed && *result.speed < least_speed)) {
      all[pair.first].bad_with.push_back(pair.second);
      all[pair.second].bad_with.push_back(pair.first);
    } else {
      all[pair.first].cleared = all[pair.second].cleared = true;
    }
  }
  return all;
}

Blame PairSearch::blame() const {
  const std::vector<Standing> all = standings();
  const auto is_convicted = [&](int part) {
    const std::vector<int>& bad_with = all[part].bad_with;
    return !all[part].cleared && bad_with.size() > 1 &&
           std::any_of(bad_with.begin(), bad_with.end(),
                       [&](int other) { return all[other].cleared; });
  };
  Blame blame{.tested = results_.size()};
  for (int part = 0; part < parts_; ++part) {
    if (is_convicted(part)) blame.parts.push_back(part);
    for (const int other : all[part].bad_with) {
      if (other < part) continue;
      ++blame.bad;
      if (is_convicted(part) || is_convicted(other)) continue;
      (all[part].cleared && all[other].cleared ? blame.links : blame.unsure)
          .emplace_back(part, other);
    }
  }
  return blame;
}

}  // namespace gpulaunch
