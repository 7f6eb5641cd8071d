#include "launcher/job/next_attempt.hpp"

#include <gtest/gtest.h>

#include <csignal>

#include "launcher/job/elastic/members.hpp"

namespace gpulaunch {
namespace {

const RestartPolicy two_restarts{.limit = 2};
const RestartPolicy with_spares{.is_elastic = true};

bool restarts(const Outcome& outcome, int so_far = 0) {
  return decide_next(two_restarts, {.restarts = so_far}, {.outcome = outcome}).attempt.has_value();
}

AttemptRecord node_lost() {
  AttemptRecord ended{.outcome = {Ending::stopped, exit_status::refused},
                      .left_out = {.hosts = {"node2"}}};
  ended.set_cause("node-lost");
  return ended;
}

TEST(DecideNext, AFailedJobStartsAgainOnTheSameGpus) {
  const Attempt next = decide_next(two_restarts, {1, 1}, {.outcome = {Ending::rank_failed, 3}})
                           .attempt.value_or(Attempt{});
  EXPECT_EQ(next.number, 2);
  EXPECT_TRUE(next.keeps_gpus);
}

TEST(DecideNext, SoDoesOneThatGpulaunchHasStopped) {
  EXPECT_TRUE(restarts({Ending::stopped, exit_status::refused}));
}

TEST(DecideNext, TheRestartsRunOut) {
  EXPECT_FALSE(restarts({Ending::rank_failed, 3}, 2));
  EXPECT_FALSE(decide_next({}, {}, {.outcome = {Ending::rank_failed, 3}}).attempt);
}

TEST(DecideNext, AJobThatIsDoneOrNoLongerWantedIsOver) {
  for (const Ending ending :
       {Ending::success, Ending::interrupted, Ending::timed_out, Ending::output_closed}) {
    EXPECT_FALSE(restarts({ending})) << static_cast<int>(ending);
  }
}

TEST(DecideNext, ASignalWhileAFailedJobEndsPreventsItsRestart) {
  EXPECT_FALSE(restarts({.ending = Ending::rank_failed, .status = 3, .signal = SIGINT}));
}

TEST(DecideNext, ALostNodeCountsOnlyTowardALimitThatWasGiven) {
  EXPECT_TRUE(decide_next(with_spares, {}, node_lost()).attempt);
  EXPECT_FALSE(decide_next({.limit = 0, .is_elastic = true}, {}, node_lost()).attempt);
  EXPECT_FALSE(decide_next(with_spares, {}, {.outcome = {Ending::rank_failed, 3}}).attempt);
}

TEST(DecideNext, DifferentLostNodesAreNotTheSameFailure) {
  Attempt attempt;
  for (int number = 1; number < 6; ++number) {
    attempt = decide_next({.limit = 9, .knows_progress = true}, attempt, node_lost())
                  .attempt.value_or(Attempt{});
    EXPECT_EQ(attempt.number, number);
  }
}

TEST(ChooseMembers, ASpareTakesThePlaceAndTheRanksOfALostNode) {
  EXPECT_EQ(choose_members({{0, 8}, {1, 4}, {2, 8}}, {0, 2, 3, 4}, 3),
            (std::vector<Member>{{0, 8}, {3, 4}, {2, 8}}));
}

TEST(ChooseMembers, WithNoSpareTheLaterNodesMoveUp) {
  EXPECT_EQ(choose_members({{0, 8}, {1, 4}, {2, 8}}, {1, 2}, 3),
            (std::vector<Member>{{1, 4}, {2, 8}}));
}

TEST(ChooseMembers, NewNodesComeLastAndNotBeyondTheMost) {
  EXPECT_EQ(choose_members({{2, 8}}, {0, 1, 2}, 2), (std::vector<Member>{{2, 8}, {0}}));
}

}  // namespace
}  // namespace gpulaunch
