#include "launcher/job/elastic/members.hpp"

#include <algorithm>

namespace gpulaunch {

std::vector<Member> choose_members(const std::vector<Member>& before, std::vector<int> ready,
                                   int most) {
  std::vector<bool> stays;
  stays.reserve(before.size());
  for (const Member& member : before) stays.push_back(std::erase(ready, member.number) > 0);
  std::vector<Member> members;
  auto spare = ready.begin();
  for (size_t place = 0; place < before.size(); ++place) {
    if (stays[place]) {
      members.push_back(before[place]);
    } else if (spare != ready.end()) {
      members.push_back({*spare++, before[place].ranks});
    }
  }
  while (spare != ready.end() && std::ssize(members) < most) members.push_back({*spare++});
  return members;
}

}  // namespace gpulaunch
