#pragma once

#include <optional>
#include <vector>

namespace gpulaunch {

/// How many nodes an elastic job has.
struct NodeCounts {
  int total = 1;  // With the spares.
  int least = 1;  // That work.
  int most = 1;
};

/// A node that works. Its place among the members is its node rank.
struct Member {
  int number = 0;            // With which it has joined.
  std::optional<int> ranks;  // Once it has run some.
  bool operator==(const Member&) const = default;
};

/// The next attempt's members, of the nodes that are `ready`, which are in order. Each one that is
/// left keeps its place, and one that takes another's place takes its number of ranks.
std::vector<Member> choose_members(const std::vector<Member>& before, std::vector<int> ready,
                                   int most);

}  // namespace gpulaunch
