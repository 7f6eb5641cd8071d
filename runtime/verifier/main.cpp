#include <cstdio>
#include <exception>

#include "runtime/verifier/rank.hpp"

int main(int argc, char** argv) {
  if (argc != 2 || argv[1][0] != '{') {
    std::fputs("gpulaunch starts this program itself: try `gpulaunch check`\n", stderr);
    return 2;
  }
  try {
    gpulaunch::verifier::run_rank(gpulaunch::verifier::parse_task(argv[1]));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
