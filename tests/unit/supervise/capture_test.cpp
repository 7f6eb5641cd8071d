#include "launcher/system/process/capture.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <gtest/gtest.h>

namespace gpulaunch {
namespace {

TEST(Capture, TakesAllThatIsLeftInAPipeAsLargeAsPagesOf64KibMakeIt) {
  const std::string script =
      fmt::format("fcntl(STDOUT, {}, 1 << 20); syswrite(STDOUT, 'x' x 1000000)", F_SETPIPE_SZ);
  const Captured captured =
      capture({.argv = {"/usr/bin/env", "perl", "-e", script}, .env = current_environment()});
  if (captured.status == 127) GTEST_SKIP() << "needs perl";
  EXPECT_EQ(captured.out.size(), 1'000'000U);
}

}  // namespace
}  // namespace gpulaunch
