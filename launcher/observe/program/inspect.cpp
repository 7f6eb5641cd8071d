#include "launcher/observe/program/inspect.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "launcher/observe/program/elf_file.hpp"
#include "launcher/observe/program/launchers/launchers.hpp"
#include "launcher/observe/program/loader.hpp"
#include "launcher/observe/program/python.hpp"
#include "launcher/system/process/spawn.hpp"
#include "runtime/base/files.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {
namespace {

constexpr const char* nccl_name = "libnccl.so.2";

// libnccl.so.2.28.3, or a wheel's site-packages/nvidia_nccl_cu12-2.28.9.dist-info.
Reading<std::string> version_from_names(const std::string& path) {
  constexpr std::string_view stem = "libnccl.so.";
  const std::string real = real_path(path).value_or(path);
  const std::string name = base_name(real);
  if (name.starts_with(stem) && contains(name.substr(stem.size()), ".")) {
    return name.substr(stem.size(),
                       name.find_first_not_of("0123456789.", stem.size()) - stem.size());
  }
  std::vector<std::string> versions;
  if (const size_t wheel = real.rfind("/nvidia/nccl/lib/"); wheel != std::string::npos) {
    for (const Distribution& each : distributions_in({real.substr(0, wheel)})) {
      if (each.name.starts_with("nvidia_nccl")) versions.push_back(each.version);
    }
  }
  // The wheels for two CUDA versions overwrite each other's library.
  if (versions.size() == 1) return versions.front();
  return Unavailable{"its name does not tell"};
}

NcclChoice choice_among(const std::vector<SearchPlace>& copies, bool sure) {
  std::vector<NcclCopy> all;
  for (const auto& [path, origin, found_by] : copies)
    all.push_back({path, origin, version_from_names(path), found_by});
  if (all.empty()) return {};
  return {all.front(), sure, {all.begin() + 1, all.end()}};
}

const LinkedLibrary* linked_nccl(const std::vector<LinkedLibrary>& libraries) {
  const auto found = std::ranges::find(libraries, nccl_name, &LinkedLibrary::name);
  return found == libraries.end() ? nullptr : &*found;
}

NcclChoice choose_for_python(const ProgramFacts& facts, const PythonProgram& python,
                             const Loader& loader) {
  std::vector<SearchPlace> own;
  if (const auto wheel = find_installed(python, "nvidia/nccl/lib")) {
    own.push_back({*wheel, "the Python environment"});
  }
  if (!python.prefix.empty() && is_folder(python.prefix + "/conda-meta")) {
    own.push_back({python.prefix + "/lib", "the conda environment"});
  }

  // Whether LD_LIBRARY_PATH beats the wheel's copy depends on how that PyTorch was linked.
  const auto torch = find_installed(python, "torch/lib/libtorch_cuda.so");
  const auto libraries = torch ? loader.libraries_of(*torch, true) : std::vector<LinkedLibrary>{};
  if (const LinkedLibrary* nccl = linked_nccl(libraries)) {
    std::vector<SearchPlace> folders = nccl->folders;
    folders.insert(folders.end(), own.begin(), own.end());
    const bool uses_torch = facts.torch_import || !python.has_source;
    return choice_among(loader.copies_of(nccl_name, folders), facts.sure && uses_torch);
  }
  const bool has_own = std::ranges::any_of(
      own, [](const SearchPlace& place) { return path_exists(place.path + "/" + nccl_name); });
  const bool uses_it = !python.has_source || (facts.torch_import && !torch) ||
                       std::ranges::any_of(python.imports, [](const std::string& package) {
                         return is_one_of(package, "jax cupy xgboost");
                       });
  own.insert(own.end(), loader.library_path().begin(), loader.library_path().end());
  return choice_among(loader.copies_of(nccl_name, own), facts.sure && has_own && uses_it);
}

/// The Python environment's NCCL, or the one that the program links, or else the system's.
/// `linked` holds the libraries of an ELF program.
NcclChoice choose_nccl(const ProgramFacts& facts, const std::vector<LinkedLibrary>& linked,
                       const Loader& loader) {
  if (facts.python) return choose_for_python(facts, *facts.python, loader);
  if (const LinkedLibrary* nccl = linked_nccl(linked)) {
    return choice_among(loader.copies_of(nccl_name, nccl->folders), facts.sure);
  }
  // A program that links no NCCL may have one built in, or use none.
  return choice_among(loader.copies_of(nccl_name, loader.library_path()), facts.argv.empty());
}

constexpr auto init_symbols = std::to_array<std::string_view>(
    {"MPI_Init", "MPI_Init_thread", "PMPI_Init", "PMPI_Init_thread", "mpi_init_",
     "mpi_init_thread_", "mpi_init_f08_", "mpi_init_thread_f08_"});

MpiFamily family_of(const std::vector<LinkedLibrary>& linked) {
  const auto links = [&](std::string_view start) {
    return std::ranges::any_of(linked, [&](const auto& l) { return l.name.starts_with(start); });
  };
  // Open MPI 1.10 was libmpi.so.12 too, so its support library is asked for first.
  if (links("libopen-pal") || links("libmpi.so.40")) return MpiFamily::open_mpi;
  if (links("libmpich") || links("libmpi.so.12")) return MpiFamily::mpich;
  return MpiFamily::unknown;
}

MpiFamily family_in_folder_of(const std::string& launcher) {
  const std::string real = real_path(launcher).value_or(launcher);
  const std::string name = base_name(real);
  if (contains(name, "hydra")) return MpiFamily::mpich;
  if (is_one_of(name, "orterun prterun prte")) return MpiFamily::open_mpi;
  const bool has_hydra = path_exists(folder_of(real) + "/mpiexec.hydra");
  const bool has_open_mpi = path_exists(folder_of(real) + "/ompi_info");
  if (has_hydra == has_open_mpi) return MpiFamily::unknown;
  return has_hydra ? MpiFamily::mpich : MpiFamily::open_mpi;
}

// The library's own installation comes first: another one's mpirun starts worlds of one.
std::string matching_launcher(const MpiUse& mpi, const Environment& env) {
  Words folders;
  std::string prefix = folder_of(folder_of(real_path(mpi.library).value_or("")));
  for (int up = 0; up < 3 && !mpi.library.empty(); ++up, prefix = folder_of(prefix)) {
    folders.push_back((prefix == "/" ? "" : prefix) + "/bin");
  }
  for (const std::string& folder : concatenate(folders, folders_of(env, "PATH"))) {
    if (folder.empty()) continue;
    for (const char* name : {"/mpirun", "/mpirun.openmpi", "/mpirun.mpich", "/mpiexec"}) {
      std::string launcher = folder + name;
      if (::access(launcher.c_str(), X_OK) != 0) continue;
      if (mpi.family == MpiFamily::unknown || family_in_folder_of(launcher) == mpi.family) {
        return launcher;
      }
    }
  }
  return {};
}

MpiUse describe_use(std::string evidence, const std::vector<LinkedLibrary>& linked,
                    const Environment& env) {
  MpiUse mpi{std::move(evidence), family_of(linked)};
  const auto library = std::ranges::find_if(linked, [](const LinkedLibrary& candidate) {
    return candidate.name.starts_with("libmpi.so") || candidate.name.starts_with("libmpich.so");
  });
  if (library != linked.end()) mpi.library = library->path;
  if (mpi.family != MpiFamily::unknown) mpi.launcher = matching_launcher(mpi, env);
  return mpi;
}

/// For a Python program that imports mpi4py, as `evidence` says.
MpiUse mpi_of_python(std::string evidence, const PythonProgram& python, const Environment& env,
                     const Loader& loader) {
  const std::string folder = find_installed(python, "mpi4py").value_or("") + "/";
  Words extensions = folder == "/" ? Words{} : list_folder(folder);
  std::erase_if(extensions, [](const std::string& name) {
    return !name.starts_with("MPI.") || !name.ends_with(".so");
  });
  if (extensions.size() == 1) {
    return describe_use(std::move(evidence), loader.libraries_of(folder + extensions[0]), env);
  }
  // A wheel holds a build for each family, and takes the MPI that it finds when it is imported.
  MpiUse mpi{std::move(evidence)};
  if (!extensions.empty()) mpi.launcher = matching_launcher(mpi, env);
  if (!mpi.launcher.empty()) mpi.family = family_in_folder_of(mpi.launcher);
  return mpi;
}

// pyenv's and asdf's `python` is a script that picks an interpreter.
bool is_shim(const std::string& path) {
  return folder_of(path).ends_with("/shims") || folder_of(path) == "shims";
}

PythonProgram stated_python(const std::string& typed, const Environment& env) {
  const std::string path =
      is_folder(typed) ? typed + "/bin/python" : find_program(typed, env).value_or(typed);
  const std::string fix = "--python \"$(python -c 'import sys; print(sys.executable)')\"";
  if (!path_exists(path)) reject_usage("--python: there is no " + path, fix);
  PythonProgram python = read_python_environment(path, {}, env);
  if (!is_python_name(base_name(path)) || is_shim(path) || python.prefix.empty()) {
    reject_usage("--python: " + path + " is not the interpreter of a Python environment", fix);
  }
  return python;
}

void read_python_source(ProgramFacts& facts, PythonProgram& python, const PythonCommand& command,
                        const std::string& folder, const Loader& loader) {
  python.has_source = command.source != PythonSource::none;
  const auto imports = trace_imports(command, python, folder);
  if (!imports) return;
  facts.torch_import = find_torch_import(*imports, python);
  for (const PackageImport& found : *imports) {
    if (std::ranges::count(python.imports, found.package) == 0) {
      python.imports.push_back(found.package);
    }
    if (found.package == "mpi4py" && found.certain && !facts.mpi) {
      facts.mpi = mpi_of_python(found.importer + " imports mpi4py", python, facts.env, loader);
    }
  }
}

void inspect_python(Unwrapped& state, const Loader& loader) {
  ProgramFacts& facts = state.facts;
  const PythonCommand command = read_python_command(facts.command);
  facts.kind = ProgramKind::python;
  if (!facts.python) {
    if (is_shim(facts.path))
      facts.path = pyenv_choice(facts.path, state.folder, facts.env).value_or(facts.path);
    if (is_shim(facts.path)) state.chosen_by = facts.path;
    const bool is_hinted = !state.prefix_hint.empty() && facts.path.starts_with(state.prefix_hint);
    const bool is_known = !facts.path.empty() && (!state.chosen_by || is_hinted);
    facts.python =
        is_known ? read_python_environment(facts.path, command, facts.env) : PythonProgram{};
    facts.sure = !state.chosen_by && !facts.python->prefix.empty();
  }
  read_python_source(facts, *facts.python, command, state.folder, loader);
}

// Its workers most likely run in its own Python environment.
NcclChoice nccl_of_launcher(const ProgramFacts& facts, const Loader& loader) {
  std::string python = facts.path;
  if (!is_python_name(base_name(python))) {
    const Words lines = read_lines(facts.path, 1024);
    python = !lines.empty() && lines[0].starts_with("#!") ? lines[0].substr(2) : "";
  }
  if (!is_python_name(base_name(python)) || !path_exists(python))
    return choose_nccl(facts, {}, loader);
  return choose_for_python(facts, read_python_environment(python, {}, facts.env), loader);
}

// The image cannot be read, but the script is usually in a folder that the container shares.
void inspect_container(Unwrapped& state, const ContainerCommand& container, const Loader& loader) {
  ProgramFacts& facts = state.facts;
  facts.kind = ProgramKind::container;
  facts.container = container.runtime;
  facts.container_command = container;
  facts.hidden_by = "the program runs in a container";
  Unwrapped inside{.facts = {.command = slice(container.rest, 1)}, .folder = state.folder};
  if (inside.facts.command.empty()) return;
  look_through_wrappers(inside);
  const Words& command = inside.facts.command;
  facts.launcher = read_launcher_command(command);
  facts.hidden_python = inside.facts.hidden_python;
  facts.hidden_launcher = inside.facts.hidden_launcher;
  if (!is_python_name(base_name(command[0]))) return;
  PythonProgram python;
  read_python_source(inside.facts, python, read_python_command(command), state.folder, loader);
  facts.torch_import = inside.facts.torch_import;
  if (python.imports.empty()) facts.hidden_python = shell_command(command);
}

}  // namespace

ProgramFacts inspect_program(const std::vector<std::string>& argv, const Environment& env,
                             const std::optional<std::string>& python) {
  Unwrapped state{.facts = {.argv = argv, .command = argv, .env = env}};
  ProgramFacts& facts = state.facts;
  if (!argv.empty()) look_through_wrappers(state);
  facts.folder = state.folder;
  if (python) {
    facts.python = stated_python(*python, facts.env);
    facts.sure = true;
  }

  const Loader loader(facts.env);
  std::vector<LinkedLibrary> linked;
  if (argv.empty() || facts.hidden_by) {
    // There is nothing more to read.
  } else if (const auto launcher = read_launcher_command(facts.command)) {
    facts.launcher = launcher;
    facts.hidden_by = launcher->name + " starts the program";
  } else if (const auto container = read_container_command(facts.command)) {
    inspect_container(state, *container, loader);
  } else if (is_python_name(base_name(facts.command[0]))) {
    inspect_python(state, loader);
  } else if (const auto file = ElfFile::open(facts.path)) {
    facts.kind = ProgramKind::elf;
    facts.sure |= !state.chosen_by;
    linked = loader.libraries_of(facts.path);
    // The executable itself, since many programs link an MPI that they never start.
    if (const auto symbol = file->imports(init_symbols))
      facts.mpi = describe_use(facts.command.front() + " imports " + *symbol, linked, facts.env);
  } else if (!facts.path.empty()) {
    facts.hidden_by = facts.path + " is neither a whole 64-bit ELF file nor a script";
  }
  if (state.chosen_by && !facts.sure && !facts.hidden_by) {
    facts.hidden_by = "its environment is chosen by " + *state.chosen_by;
    if (facts.path.empty() && !facts.python) facts.hidden_python = shell_command(facts.command);
  }
  const bool is_wrappable = facts.launcher && !facts.container_command && !facts.python;
  facts.nccl = is_wrappable ? nccl_of_launcher(facts, loader) : choose_nccl(facts, linked, loader);
  return facts;
}

}  // namespace gpulaunch
