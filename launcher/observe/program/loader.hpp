#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "launcher/model/program.hpp"

namespace gpulaunch {

/// A folder to search, or a library found there, with the setting that names it.
struct SearchPlace {
  std::string path;
  std::string origin;
  FoundBy found_by = FoundBy::program;
};

struct LinkedLibrary {
  std::string name;                  // As it is asked for: "libnccl.so.2".
  std::string needed_by;             // A path.
  std::string path;                  // Empty if it is not found.
  std::vector<SearchPlace> folders;  // Where it is looked for before the system's.
};

/// Finds libraries in the order of glibc's loader, which `ldd` would have to run to tell.
class Loader {
 public:
  explicit Loader(const Environment& env);

  /// All that starting or loading the ELF file `path` brings in, breadth first.
  [[nodiscard]] std::vector<LinkedLibrary> libraries_of(const std::string& path,
                                                        bool direct_only = false) const;
  /// What a plain dlopen searches before the system's folders.
  [[nodiscard]] const std::vector<SearchPlace>& library_path() const { return library_path_; }
  /// The distinct files of that name, from the one that wins on.
  [[nodiscard]] std::vector<SearchPlace> copies_of(const std::string& name,
                                                   const std::vector<SearchPlace>& folders) const;

 private:
  [[nodiscard]] std::vector<SearchPlace> candidates(const std::string& name,
                                                    const std::vector<SearchPlace>& folders) const;

  std::vector<std::string> preloads_;
  std::vector<SearchPlace> library_path_;
  std::string simulator_folder_;
};

}  // namespace gpulaunch
