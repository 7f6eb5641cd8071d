#include <algorithm>
#include <map>

#include "launcher/observe/program/elf_file.hpp"
#include "launcher/observe/program/python.hpp"
#include "runtime/base/files.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {
namespace {

constexpr size_t largest_setting_file = size_t{256} << 10;

std::map<std::string, std::string> read_venv_settings(const std::string& prefix) {
  std::map<std::string, std::string> settings;
  for (const std::string& line : read_lines(prefix + "/pyvenv.cfg")) {
    const size_t equals = line.find('=');
    if (equals == std::string::npos) continue;
    settings[to_lower(trim(line.substr(0, equals)))] = trim(line.substr(equals + 1));
  }
  return settings;
}

// "python3.12": the name of the folder under lib. conda also has a link named python3.1 there.
std::string versioned_name(const std::string& prefix, const std::string& real_interpreter) {
  std::string name = base_name(real_interpreter);
  if (contains(name, ".") && is_folder(prefix + "/lib/" + name)) return name;
  std::string longest;
  for (const std::string& entry : list_folder(prefix + "/lib")) {
    if (is_python_name(entry) && entry.size() > longest.size()) longest = entry;
  }
  return longest;
}

// An editable install is a line in a .pth file, or a table in a module that setuptools writes.
Words editable_folders(const std::string& site) {
  Words folders;
  for (const std::string& name : list_folder(site)) {
    const bool is_finder = name.starts_with("__editable__") && name.ends_with("_finder.py");
    if (!is_finder && !name.ends_with(".pth")) continue;
    for (const std::string& line : read_lines(within(site, name))) {
      if (is_finder && line.starts_with("MAPPING")) {
        for (const std::string_view piece : split(line, '\'')) {
          if (piece.starts_with('/')) folders.push_back(folder_of(piece));
        }
      } else if (!is_finder && !line.empty() && !line.starts_with('#') &&
                 !line.starts_with("import ")) {
        folders.push_back(within(site, line));
      }
    }
  }
  return folders;
}

Words site_folders(const std::string& prefix, const std::string& name) {
  return {prefix + "/local/lib/" + name + "/dist-packages",
          prefix + "/local/lib64/" + name + "/site-packages",
          prefix + "/local/lib/" + name + "/site-packages",
          prefix + "/lib64/" + name + "/site-packages",
          prefix + "/lib/" + name + "/site-packages",
          prefix + "/lib/python3/dist-packages"};
}

}  // namespace

PythonProgram read_python_environment(const std::string& interpreter, const PythonCommand& command,
                                      const Environment& env) {
  const auto variable = [&](std::string_view name) {
    return command.ignores_variables ? "" : lookup(env, name).value_or("");
  };
  PythonProgram python;
  const std::string real = real_path(interpreter).value_or(interpreter);
  // A venv's interpreter is a link out of it, so only the folder's own links are resolved.
  const std::string venv = real_path(folder_of(interpreter) + "/..").value_or("");
  auto settings = read_venv_settings(venv);
  const bool is_venv = settings.contains("home");
  std::string base = folder_of(is_venv ? settings["home"] : folder_of(real));
  if (!variable("PYTHONHOME").empty()) base = variable("PYTHONHOME");
  const std::string prefix = is_venv ? venv : base;
  const std::string name = versioned_name(prefix, real);
  if (name.empty()) return python;
  python.prefix = prefix;

  Words sites;
  if (is_venv) sites = site_folders(venv, name);
  if (!is_venv || to_lower(settings["include-system-site-packages"]) == "true") {
    if (!command.ignores_user_site && variable("PYTHONNOUSERSITE").empty()) {
      const std::string home = lookup(env, "HOME").value_or("");
      sites.push_back(lookup(env, "PYTHONUSERBASE").value_or(home + "/.local") + "/lib/" + name +
                      "/site-packages");
    }
    sites = concatenate(sites, site_folders(base, name));
  }

  const auto add = [&folders = python.package_folders](const std::string& folder) {
    const auto path = real_path(folder);
    if (!path || !is_folder(*path) || std::ranges::count(folders, *path) > 0) return false;
    folders.push_back(*path);
    return true;
  };
  if (!command.ignores_variables) std::ranges::for_each(folders_of(env, "PYTHONPATH"), add);
  for (const std::string& site : sites) {
    if (add(site)) std::ranges::for_each(editable_folders(site), add);
  }
  return python;
}

std::optional<std::string> pyenv_choice(const std::string& shim, const std::string& folder,
                                        const Environment& env) {
  const std::string root = folder_of(folder_of(shim));
  std::optional<std::string> versions = lookup(env, "PYENV_VERSION");
  if (versions == "") versions.reset();
  if (env.contains("PYENV_DIR")) return std::nullopt;
  for (std::string place = real_path(folder).value_or("/"); !versions; place = folder_of(place)) {
    versions = read_regular_file(place + "/.python-version", largest_setting_file);
    if (place == folder_of(place)) break;
  }
  if (!versions) versions = read_regular_file(root + "/version", largest_setting_file);
  std::string list = versions.value_or("");
  std::ranges::replace(list, ':', ' ');
  const auto names = split_words(list);
  if (names.empty()) return std::nullopt;
  const std::string path = root + "/versions/" + std::string(names[0]) + "/bin/" + base_name(shim);
  return path_exists(path) ? std::optional(path) : std::nullopt;
}

std::optional<std::string> find_installed(const PythonProgram& python,
                                          const std::string& relative_path) {
  for (const std::string& folder : python.package_folders) {
    if (path_exists(within(folder, relative_path))) return within(folder, relative_path);
  }
  return std::nullopt;
}

std::vector<Distribution> distributions_in(const Words& folders) {
  std::vector<Distribution> found;
  for (const std::string& folder : folders) {
    for (const std::string& entry : list_folder(folder)) {
      if (!entry.ends_with(".dist-info")) continue;
      const size_t dash = entry.find('-');
      found.push_back({entry.substr(0, dash), entry.substr(dash + 1, entry.rfind('.') - dash - 1),
                       within(folder, entry)});
    }
  }
  return found;
}

}  // namespace gpulaunch
