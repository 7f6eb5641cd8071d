#include "launcher/run/stalls/stack_hook.hpp"

#include "launcher/model/words.hpp"
#include "launcher/system/process/installation.hpp"
#include "runtime/base/error.hpp"

namespace gpulaunch {

bool may_run_python(const ProgramFacts& program) {
  return program.container == ContainerRuntime::none &&
         (program.kind != ProgramKind::elf || program.hidden_by || program.python);
}

void add_stack_hook(JobSpec& spec, const std::string& address) {
  std::string folder;
  try {
    folder = private_path("python");
  } catch (const Failure&) {
    return;  // The job runs without it.
  }
  spec.env["GPULAUNCH_STACKS"] = address;
  // PyTorch's own default from 2.11. Before, the flight recorder is off.
  if (!spec.env.contains("TORCH_NCCL_TRACE_BUFFER_SIZE"))
    spec.env.emplace("TORCH_FR_BUFFER_SIZE", "2000");
  const std::string inherited = lookup(spec.env, "PYTHONPATH").value_or("");
  for (RankLaunch& rank : spec.ranks) {
    std::string& path = rank.env.emplace("PYTHONPATH", inherited).first->second;
    path = with_folder_first(path, folder);
  }
}

}  // namespace gpulaunch
