#pragma once

// Paths are strings: <filesystem> is slow to compile, and most files need only these.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace gpulaunch {

/// At most `limit_bytes` of a file. Nothing leaves the reason in errno.
std::optional<std::string> read_file(const std::string& path, size_t limit_bytes = 16 << 20);
/// Replaces a file whole or not at all; a device or a pipe is just written to. Throws Failure.
void write_file(const std::string& path, std::string_view content);
/// Like mkdir -p. Throws Failure.
void make_folders(const std::string& path);
/// The names in a folder, sorted. Empty if it cannot be read.
std::vector<std::string> list_folder(const std::string& path);

bool path_exists(const std::string& path);
bool is_folder(const std::string& path);
/// Absolute, with every link resolved.
std::optional<std::string> real_path(const std::string& path);
std::string base_name(std::string_view path);
std::string folder_of(std::string_view path);

}  // namespace gpulaunch
