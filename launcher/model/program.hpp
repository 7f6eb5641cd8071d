#pragma once

#include <optional>
#include <string>
#include <vector>

#include "launcher/model/words.hpp"
#include "runtime/base/environment.hpp"
#include "runtime/base/reading.hpp"

namespace gpulaunch {

/// What runs in the end, behind wrappers such as `env`.
enum class ProgramKind { unknown, elf, python, container };
enum class ContainerRuntime { none, apptainer, singularity, docker, podman };

/// What leads the loader to a library: the program or its environment, a variable, or the system.
enum class FoundBy { program, preload, library_path, system };

/// One NCCL library on disk.
struct NcclCopy {
  std::string path;
  std::string origin;            // How it is found: "LD_LIBRARY_PATH", "the Python environment".
  Reading<std::string> version;  // "2.28.9", where a file's name tells.
  FoundBy found_by = FoundBy::program;
};

/// The NCCL that the job will load.
struct NcclChoice {
  NcclCopy copy;      // An empty path means that none was found: leave it to dlopen.
  bool sure = false;  // If not, an NCCL that will not load or start merits only a warning.
  std::vector<NcclCopy> shadowed;  // Other copies, later in the search.
};

enum class MpiFamily { unknown, open_mpi, mpich };

struct MpiUse {
  std::string evidence;  // "./app imports MPI_Init"
  MpiFamily family = MpiFamily::unknown;
  std::string library;   // Empty if it was not found.
  std::string launcher;  // The path of the mpirun that goes with it. Likewise.
};

struct PythonProgram {
  std::vector<std::string> package_folders;  // In the order of the search. Empty if unknown.
  std::string prefix;                        // Of its environment. Likewise.
  std::vector<std::string> imports;  // Top-level names, those of the script's own modules too.
  bool has_source = false;           // A script, a module or -c. Not so for a bare `python`.
};

/// A command that starts ranks itself, taken apart.
struct LauncherCommand {
  std::string name;           // "torchrun", "accelerate launch", "mpirun"
  bool goes_outside = false;  // gpulaunch can run under it, as under mpirun.
  Words head;                 // With its verb, or if it goes outside, with its options.
  Words rest;
};

/// Such a command as it is written in shell code.
struct ScriptedLauncher {
  Words command;
  std::optional<std::string> own_mask;  // "CUDA_VISIBLE_DEVICES=0,1", if the code sets that first.
};

/// A command that runs something in a container, taken apart.
struct ContainerCommand {
  ContainerRuntime runtime = ContainerRuntime::none;
  Words head;       // "docker", "run"
  Words options;    // Those of `run` or `exec`.
  Words rest;       // The image, then what runs in it.
  Words variables;  // NAME or NAME=VALUE, as --env-file and --env give them.

  /// Docker or Podman, which pass in no variable unless they are told to.
  [[nodiscard]] bool is_docker() const;
  /// Whether the variable has the same value inside as outside.
  [[nodiscard]] bool passes(std::string_view name) const;
};

/// What can be told of a command without running it.
struct ProgramFacts {
  std::vector<std::string> argv;     // As typed. Empty if there is no program.
  size_t start = 0;                  // Where in `argv` the program begins, after its wrappers.
  std::vector<std::string> command;  // The program and its arguments, `#!` lines followed.
  Environment env;                   // What the program gets, after `env NAME=VALUE`.
  std::string folder = ".";          // Where it starts.
  ProgramKind kind = ProgramKind::unknown;
  std::string path;  // Of the file that runs. Empty if it was not found.

  /// The command line decides alone what is loaded. A shell script or `uv run` may change that.
  bool sure = false;
  /// Why the real program cannot be seen, such as "run.sh is a shell script".
  std::optional<std::string> hidden_by;
  /// The part of what is hidden that looks like Python, such as a line of that shell script.
  std::optional<std::string> hidden_python;
  std::optional<ScriptedLauncher> hidden_launcher;
  /// How PyTorch comes to be used, such as "train.py imports lightning".
  std::optional<std::string> torch_import;
  /// Set if the program, or what it runs in a container, starts ranks itself.
  std::optional<LauncherCommand> launcher;
  /// The words with which `env` replaces or drops the mask: "CUDA_VISIBLE_DEVICES=0", "-i".
  std::optional<std::string> own_mask;

  NcclChoice nccl;
  std::optional<MpiUse> mpi;
  ContainerRuntime container = ContainerRuntime::none;
  std::optional<ContainerCommand> container_command;
  std::optional<PythonProgram> python;

  [[nodiscard]] bool imports(std::string_view package) const;
};

}  // namespace gpulaunch
