#include "launcher/verify/crew.hpp"

namespace gpulaunch {

std::string run_trials(const Machine& machine, const VerifierLaunch& launch, const Lead& lead) {
  EventLoop loop;
  StoreServer store(loop, launch.plan.world_size);
  int number = 0;
  return lead(local_members(machine, launch.plan), [&](const Trial& trial) {
    return run_local_trial(loop, store, launch, trial, std::to_string(number++));
  });
}

}  // namespace gpulaunch
