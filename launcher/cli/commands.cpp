#include <array>

#include "launcher/cli/command.hpp"

namespace gpulaunch {

// Each is defined in its own NAME_command.cpp.
Command run_command();
Command plan_command();
Command gpus_command();
Command check_command();
Command bench_command();
Command queue_command();
Command torchrun_command();
Command explain_command();
Command snapshot_command();
Command diff_command();

std::span<const Command> all_commands() {
  static const std::array commands{
      run_command(),   plan_command(),     gpus_command(),    check_command(),    bench_command(),
      queue_command(), torchrun_command(), explain_command(), snapshot_command(), diff_command(),
  };
  return commands;
}

}  // namespace gpulaunch
