#include <array>

#include "launcher/cli/command.hpp"

namespace gpulaunch {

// Each is defined in its own NAME_command.cpp.
Command run_command();
Command plan_command();
Command gpus_command();
<<<<<<< HEAD
Command queue_command();
=======
Command explain_command();
>>>>>>> bb82506 (Add explain, and watch the running job)

std::span<const Command> all_commands() {
  static const std::array commands{
      run_command(),
      plan_command(),
      gpus_command(),
<<<<<<< HEAD
      queue_command(),
=======
      explain_command(),
>>>>>>> bb82506 (Add explain, and watch the running job)
  };
  return commands;
}

}  // namespace gpulaunch
