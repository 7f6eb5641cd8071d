#pragma once

// The shells' scripts only ask gpulaunch what may come next, so they never fall behind its options.

#include <string>
#include <string_view>
#include <vector>

namespace gpulaunch {

/// `gpulaunch --completion SHELL`. Throws Refusal for a shell that has none.
std::string_view completion_script(std::string_view shell);

/// `gpulaunch --complete WORD...`, where the last word is the one under the cursor. The first line
/// is what the shell should add: nothing, files, folders or programs. Each further line is a word
/// that could replace the last, a tab, and what it means.
std::string complete_command_line(std::vector<std::string> words);

}  // namespace gpulaunch
