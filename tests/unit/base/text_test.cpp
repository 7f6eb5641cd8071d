#include "runtime/base/text.hpp"

#include <gtest/gtest.h>

#include "runtime/base/duration.hpp"

namespace gpulaunch {
namespace {

using namespace std::chrono_literals;

TEST(ShortHostName, CutsADomainButNotAnAddress) {
  EXPECT_EQ(short_host_name("node1.example.org"), "node1");
  EXPECT_EQ(short_host_name("10.0.0.1"), "10.0.0.1");
}

TEST(Ranges, ReadBackWhatWasWritten) {
  EXPECT_EQ(format_ranges({8, 0, 1, 2, 3, 3}), "0-3,8");
  EXPECT_EQ(parse_ranges("8, 0-2"), (std::vector{8, 0, 1, 2}));
  for (const char* bad : {"", "1,", "3-1", "1-2-3", "-1", "a", "0-99999999"}) {
    EXPECT_EQ(parse_ranges(bad), std::nullopt) << bad;
  }
}

TEST(ForeignText, StaysText) {
  EXPECT_EQ(printable("a\r\x1b[2J"), "a\\r\\x1b[2J");
  EXPECT_EQ(shell_command({"a.py", "", "it's $x"}), "a.py '' 'it'\\''s $x'");
}

TEST(ClosestWord, OffersOnlyNearMisses) {
  EXPECT_EQ(closest_word("paln", {"run", "plan"}), "plan");
  EXPECT_EQ(closest_word("train", {"run", "plan"}), std::nullopt);
}

TEST(Durations, ReadAsPeopleWriteThem) {
  for (const char* text : {"5400", "5400s", "90m", "1h30m", "1.5h", "01:30:00", "90:00"}) {
    EXPECT_EQ(parse_duration(text), 90min) << text;
  }
  EXPECT_EQ(parse_duration("1-12:00:00"), 36h);
  EXPECT_EQ(parse_duration("250ms"), 250ms);
  for (const char* bad : {"", "-1", "5x", "m", "1h30", "1:2:3:4", "1e9", "1..2", "99999999d"}) {
    EXPECT_EQ(parse_duration(bad), std::nullopt) << bad;
  }
  EXPECT_EQ(format_duration(4500ms), "4.5 s");
  EXPECT_EQ(format_duration(200s), "3 min 20 s");
}

}  // namespace
}  // namespace gpulaunch
