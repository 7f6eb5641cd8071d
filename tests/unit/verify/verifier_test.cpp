#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <bit>
#include <cmath>

#include "runtime/base/files.hpp"
#include "runtime/verifier/identity.hpp"
#include "runtime/verifier/nccl_log.hpp"
#include "runtime/verifier/pattern.hpp"
#include "runtime/verifier/sizing.hpp"

namespace gpulaunch::verifier {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;

constexpr uint64_t mib = 1 << 20;

Pattern pattern_of(const ElementType& type, unsigned rank, unsigned ranks) {
  return {rank, ranks, 7, type.bytes, type.fraction_bits, type.largest_sum};
}

double value_of(const ElementType& type, Bits bits) {
  if (type.fraction_bits == 0 || bits == 0) return static_cast<double>(bits);
  if (type.name == "double") return std::bit_cast<double>(bits);
  if (type.name == "float") return std::bit_cast<float>(static_cast<uint32_t>(bits));
  if (type.name == "bfloat16") return std::bit_cast<float>(static_cast<uint32_t>(bits << 16));
  return std::ldexp(static_cast<double>(1024 + (bits & 1023)), static_cast<int>(bits >> 10) - 25);
}

TEST(Pattern, ContributionsAddUpToTheSumWithinWhatEachTypeHoldsExactly) {
  for (const ElementType& type : element_types()) {
    for (const unsigned ranks : {1U, 2U, 7U, 64U, 10000U}) {
      for (const Bits position : {Bits{0}, Bits{1}, Bits{12345}, Bits{1} << 33}) {
        double sum = 0;
        for (unsigned rank = 0; rank < ranks; ++rank) {
          sum += value_of(type, contribution_at(pattern_of(type, rank, ranks), position));
        }
        EXPECT_EQ(sum, value_of(type, sum_at(pattern_of(type, 0, ranks), position))) << type.name;
        EXPECT_LE(sum, type.largest_sum) << type.name;
      }
    }
  }
}

TEST(Pattern, ADroppedRankARepeatedRankAndAMisplacedBlockAllShow) {
  const ElementType& type = element_type("int32");
  const auto part = [&](unsigned rank, Bits at) {
    return contribution_at(pattern_of(type, rank, 3), at);
  };
  int repeated = 0;
  for (Bits at = 0; at < 1000; ++at) {
    const Bits sum = sum_at(pattern_of(type, 0, 3), at);
    EXPECT_NE(part(0, at) + part(1, at), sum);
    EXPECT_NE(sum_at(pattern_of(type, 0, 3), at + 4096), sum);
    repeated += part(0, at) + 2 * part(1, at) != sum ? 1 : 0;
  }
  EXPECT_GT(repeated, 500);
}

TEST(Sizing, AFastLinkReachesTheLargestSizeInThreeSteps) {
  EXPECT_EQ(next_size({latency_bytes, 1ms, 1ms}), mib);
  EXPECT_EQ(next_size({mib, 1ms, 2ms}), 16 * mib);
  EXPECT_EQ(next_size({16 * mib, 1ms, 3ms}), 256 * mib);
  EXPECT_EQ(next_size({256 * mib, 5ms, 8ms}), std::nullopt);
}

TEST(Sizing, ASlowLinkStopsWithinTheBudgetButNeverBeforeOneMebibyte) {
  EXPECT_EQ(next_size({16 * mib, 40ms, 80ms}), 64 * mib);
  EXPECT_EQ(next_size({16 * mib, 40ms, 80ms, largest_bytes, 0, launch_budget}), std::nullopt);
  EXPECT_EQ(next_size({64 * mib, 140ms, 220ms}), std::nullopt);
  EXPECT_EQ(next_size({latency_bytes, 5s, 5s}), mib);
}

TEST(Sizing, ReachesTheJudgedSizeWhateverItCosts) {
  EXPECT_EQ(next_size({mib, 5s, 5s, largest_bytes, judged_bytes}), judged_bytes);
  EXPECT_EQ(next_size({judged_bytes, 5s, 9s, largest_bytes, judged_bytes}), std::nullopt);
}

TEST(Sizing, LittleFreeMemoryCapsTheSize) {
  EXPECT_EQ(size_limit(80000 * mib, 1), 256 * mib);
  EXPECT_EQ(size_limit(300 * mib, 2), 32 * mib);
  EXPECT_EQ(next_size({16 * mib, 1ms, 3ms, 32 * mib}), 32 * mib);
  EXPECT_EQ(next_size({1024, 1ms, 3ms, size_limit(0, 1)}), std::nullopt);
}

TEST(Duplicates, AreTheSameUuidUnlessEachRankHasItsOwnNcclHostId) {
  std::vector<Identity> ranks{{0, "a", "", {{"GPU-1", "01"}}},
                              {1, "b", "", {{"GPU-2", "01"}}},
                              {2, "a", "", {{"GPU-3", "02"}, {"GPU-1", "01"}}}};
  ASSERT_EQ(find_duplicates(ranks).size(), 1);
  EXPECT_THAT(find_duplicates(ranks)[0].ranks, ElementsAre(0, 2));
  ranks[2].nccl_host_id = "a-1";
  EXPECT_TRUE(find_duplicates(ranks).empty());
  EXPECT_EQ(count_distinct_gpus(ranks), 3);
}

TEST(Duplicates, WithNoUuidAreTheSameAddressOnTheSameHost) {
  const std::vector<Identity> ranks{
      {0, "a", "", {{"", "01"}}}, {1, "b", "", {{"", "01"}}}, {2, "b", "", {{"", "01"}}}};
  ASSERT_EQ(find_duplicates(ranks).size(), 1);
  EXPECT_THAT(find_duplicates(ranks)[0].ranks, ElementsAre(1, 2));
}

TEST(NcclLog, FindsTheTransportInARecordedLogHoweverItIsCut) {
  NcclLog log;
  const std::string text = read_file("tests/recorded/logs/nccl-info.log").value();
  for (const char byte : text) log.read({&byte, 1});
  EXPECT_THAT(log.take_transports(), ElementsAre("NET/Socket"));
  EXPECT_TRUE(log.take_transports().empty());
  EXPECT_TRUE(log.warnings().empty());
}

TEST(NcclLog, KnowsEachTransportAndKeepsTheFirstWarnings) {
  NcclLog log;
  log.read(
      "h:1:2 [0] NCCL INFO Channel 00/0 : 0[0] -> 1[1] via P2P/CUMEM/read\n"
      "h:1:2 [0] NCCL INFO Ring 00 : 0[1000] -> 1[2000] via direct shared memory\n"
      "h:1:2 [0] NCCL INFO Channel 01/0 : 7[7] -> 8[0] [send] via NET/IB/3/GDRDMA\n"
      "h:1:2 [0] init.cc:1 NCCL WARN first\nh:1:2 [0] init.cc:1 NCCL WARN first\n");
  EXPECT_THAT(log.take_transports(), ElementsAre("NET/IB", "P2P", "SHM"));
  EXPECT_THAT(log.warnings(), ElementsAre("first"));
}

}  // namespace
}  // namespace gpulaunch::verifier
