#include "launcher/observe/program/loader.hpp"

#include <algorithm>
#include <array>
#include <deque>
#include <set>

#include "launcher/observe/program/elf_file.hpp"
#include "runtime/base/files.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {
namespace {

constexpr size_t most_libraries = 1024;
constexpr size_t most_folders = 1024;
constexpr std::array default_folders{"/lib64",
                                     "/usr/lib64",
                                     "/lib",
                                     "/usr/lib",
                                     "/usr/lib/x86_64-linux-gnu",
                                     "/usr/lib/aarch64-linux-gnu"};

/// `source` has the setting that gives the list, and as its path what $ORIGIN means there.
void add_folders(std::vector<SearchPlace>& folders, std::string_view list,
                 const SearchPlace& source) {
  if (list.empty()) return;
  for (size_t count = 0; const std::string_view entry : split(list, ':')) {
    if (++count > most_folders) break;
    std::string& folder = folders.emplace_back(source).path = entry.empty() ? "." : entry;
    for (const std::string_view token : {"${ORIGIN}", "$ORIGIN"}) {
      if (folder.starts_with(token)) folder.replace(0, token.size(), source.path);
    }
  }
}

// Before glibc 2.32 a table in an older format comes first. Offsets count from the newer header.
std::vector<std::string> look_up_in_cache(std::string_view name) {
  static const std::string file =
      read_regular_file("/etc/ld.so.cache", size_t{16} << 20).value_or("");
  constexpr size_t count_offset = 20;
  constexpr size_t header_bytes = 48;
  constexpr size_t entry_bytes = 24;
  std::vector<std::string> paths;
  std::string_view cache = file;
  cache.remove_prefix(std::min(cache.size(), cache.find("glibc-ld.so.cache1.1")));
  const size_t count =
      std::min<size_t>(value_at<uint32_t>(cache, count_offset), cache.size() / entry_bytes);
  for (size_t i = 0; i < count; ++i) {
    const size_t entry = header_bytes + i * entry_bytes;
    const size_t key = std::min<size_t>(value_at<uint32_t>(cache, entry + 4), cache.size());
    if (cache.substr(key).starts_with(name) && string_at(cache, key) == name) {
      paths.emplace_back(string_at(cache, value_at<uint32_t>(cache, entry + 8)));
    }
  }
  return paths;
}

uint16_t own_architecture() {
  static const uint16_t architecture = [] {
    const auto self = ElfFile::open("/proc/self/exe");
    return self ? self->architecture() : uint16_t{0};
  }();
  return architecture;
}

struct LoadedFile {
  std::string path;
  DynamicSection dynamic;
  std::vector<SearchPlace> inherited;  // The RPATH of each file that led to this one.
};

}  // namespace

Loader::Loader(const Environment& env)
    : simulator_folder_(lookup(env, "GPULAUNCH_DRIVER_DIR").value_or("")) {
  std::string path = lookup(env, "LD_LIBRARY_PATH").value_or("");
  std::ranges::replace(path, ';', ':');
  add_folders(library_path_, path, {".", "LD_LIBRARY_PATH", FoundBy::library_path});
  // A rehearsal reports on the user's own libraries. The stand-ins only fill what is missing.
  std::erase_if(library_path_, [&](const auto& place) { return place.path == simulator_folder_; });

  std::string preload = lookup(env, "LD_PRELOAD").value_or("");
  std::ranges::replace(preload, ':', ' ');
  for (const std::string_view word : split_words(preload)) preloads_.emplace_back(word);
}

std::vector<SearchPlace> Loader::candidates(const std::string& name,
                                            const std::vector<SearchPlace>& folders) const {
  if (contains(name, "/")) return {{name, "its full path"}};
  std::vector<SearchPlace> places;
  for (const std::string& preload : preloads_) {
    if (!contains(preload, "/")) continue;
    const auto file = ElfFile::open(preload);
    if (file && file->dynamic().soname == name)
      places.push_back({preload, "LD_PRELOAD", FoundBy::preload});
  }
  for (const SearchPlace& folder : folders) places.emplace_back(folder).path += "/" + name;
  for (std::string& path : look_up_in_cache(name)) {
    places.push_back({std::move(path), "the system's library cache", FoundBy::system});
  }
  for (const std::string folder : default_folders) {
    places.push_back({folder + "/" + name, "the system's library folder", FoundBy::system});
  }
  return places;
}

std::vector<SearchPlace> Loader::copies_of(const std::string& name,
                                           const std::vector<SearchPlace>& folders) const {
  std::vector<SearchPlace> copies;
  std::set<std::string> seen;
  for (const SearchPlace& place : candidates(name, folders)) {
    const auto file = ElfFile::open(place.path);
    if (!file || file->architecture() != own_architecture()) continue;
    if (!seen.insert(real_path(place.path).value_or(place.path)).second) continue;
    const std::string folder = folder_of(place.path);
    copies.emplace_back(place).path =
        real_path(folder).value_or(folder) + "/" + base_name(place.path);
  }
  return copies;
}

std::vector<LinkedLibrary> Loader::libraries_of(const std::string& path, bool direct_only) const {
  std::vector<LinkedLibrary> libraries;
  const auto root = ElfFile::open(path);
  if (!root) return libraries;
  std::set<std::string> names;
  std::deque<LoadedFile> waiting{{real_path(path).value_or(path), root->dynamic(), {}}};
  for (; !waiting.empty(); waiting.pop_front()) {
    const LoadedFile& file = waiting.front();
    const std::string own_folder = folder_of(file.path);
    const std::string owner = " of " + base_name(file.path);

    // A RUNPATH comes after LD_LIBRARY_PATH, serves its own file alone, and turns RPATH off.
    std::vector<SearchPlace> rpaths;
    if (!file.dynamic.runpath)
      add_folders(rpaths, file.dynamic.rpath.value_or(""), {own_folder, "the RPATH" + owner});
    rpaths.insert(rpaths.end(), file.inherited.begin(), file.inherited.end());
    std::vector<SearchPlace> folders = library_path_;
    if (!file.dynamic.runpath) folders.insert(folders.begin(), rpaths.begin(), rpaths.end());
    add_folders(folders, file.dynamic.runpath.value_or(""), {own_folder, "the RUNPATH" + owner});

    for (const std::string& name : file.dynamic.needed) {
      if (libraries.size() == most_libraries) return libraries;
      if (!names.insert(name).second) continue;
      LinkedLibrary& library = libraries.emplace_back(LinkedLibrary{name, file.path, "", folders});
      std::vector<SearchPlace> places = candidates(name, folders);
      if (!simulator_folder_.empty()) places.push_back({simulator_folder_ + "/" + name, ""});
      for (const SearchPlace& place : places) {
        const auto found = ElfFile::open(place.path);
        if (!found || found->architecture() != root->architecture()) continue;
        library.path = place.path;
        names.insert(found->dynamic().soname);
        if (!direct_only) waiting.push_back({place.path, found->dynamic(), rpaths});
        break;
      }
    }
  }
  return libraries;
}

}  // namespace gpulaunch
