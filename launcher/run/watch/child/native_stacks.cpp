#include "launcher/run/watch/child/native_stacks.hpp"

#include <algorithm>
#include <csignal>

#include "launcher/run/watch/child/python_stacks.hpp"
#include "launcher/system/process/capture.hpp"
#include "launcher/system/process/spawn.hpp"
#include "runtime/base/files.hpp"
#include "runtime/base/text.hpp"
#include "runtime/json/codec.hpp"

namespace gpulaunch {
namespace {

struct StackTool {
  StackSource source;
  std::vector<std::string> words;  // The pid follows.
};

// None of them is to read the user's settings, fetch symbols or print a value.
std::vector<StackTool> stack_tools() {
  return {{StackSource::py_spy, {"py-spy", "dump", "--nonblocking", "--json", "--pid"}},
          {StackSource::eu_stack, {"eu-stack", "-1", "-s", "-n", "100", "-p"}},
          {StackSource::gdb,
           {"gdb", "-batch", "-nx", "-iex", "set auto-load off", "-iex",
            "set print frame-arguments none", "-iex", "set print frame-info location-and-address",
            "-ex", "bt 100", "-p"}}};
}

struct SpyFrame {
  std::string function;
  std::string path;
  int line = 0;
};

struct SpyThread {
  std::optional<std::string> name;
  std::vector<SpyFrame> frames;  // From the innermost.
};

void describe(Fields& field, SpyFrame& frame) {
  field("name", frame.function);
  field("filename", frame.path);
  field("line", frame.line);
}

void describe(Fields& field, SpyThread& thread) {
  field("thread_name", thread.name);
  field("frames", thread.frames);
}

std::string_view file_mapped_at(uint64_t address, const std::vector<std::string_view>& mappings) {
  for (const std::string_view line : mappings) {
    const auto range = split(line.substr(0, line.find(' ')), '-');
    if (range.size() == 2 && parse_integer<uint64_t>(range[0], 16) <= address &&
        address < parse_integer<uint64_t>(range[1], 16))
      return line.substr(std::min(line.find('/'), line.size()));
  }
  return {};
}

// "train.cu:40", or with a column after that.
void read_source_line(std::string_view text, Frame& frame) {
  const auto parts = split(trim(text), ':');
  if (parts.size() < 2 || frame.is_library) return;
  frame.file = parts[0];
  frame.line = parse_integer<int>(parts[1]).value_or(0);
}

// CUDA's runtime, NCCL and Python are often linked into the program.
bool is_library_function(std::string_view name) {
  return std::ranges::any_of(split_words("cuda libcudart nccl pnccl Py _ std:: ??"),
                             [&](std::string_view start) { return name.starts_with(start); });
}

std::vector<Stack> parse_py_spy(std::string_view json) {
  std::vector<SpyThread> threads;
  try {
    threads = decode_text<std::vector<SpyThread>>(json);
  } catch (const Failure&) {
    return {};
  }
  std::ranges::reverse(threads);  // Python lists them from the newest.
  std::stable_partition(threads.begin(), threads.end(),
                        [](const auto& each) { return each.name == "MainThread"; });
  std::vector<Stack> stacks;
  for (const SpyThread& thread : threads) {
    Stack stack;
    for (const SpyFrame& frame : thread.frames)
      stack.insert(stack.begin(), python_frame(frame.path, frame.line, frame.function));
    if (!stack.empty() && base_name(stack[0].file) != "gpulaunch_listener.py")
      stacks.push_back(std::move(stack));
  }
  return stacks;
}

}  // namespace

// eu-stack: "#1  0x7f3a step(int)", then a line with the source.
// gdb:      "#1  0x7f3a in step (n=...) at train.cu:40"
Stack parse_native_stack(std::string_view output, std::string_view maps) {
  const auto mappings = split(maps, '\n');
  Stack stack;
  for (const std::string_view line : split(output, '\n')) {
    if (line.starts_with("    ") && !stack.empty()) read_source_line(line, stack.back());
    const auto words = split_words(line);
    if (!line.starts_with('#') || words.size() < 2 || !words[1].starts_with("0x")) continue;
    if (!stack.empty() && stack.back().function == "main") break;
    std::string_view name = trim(line.substr(line.find(words[1]) + words[1].size()));
    if (name.starts_with("in ")) name.remove_prefix(3);
    constexpr std::string_view unnamed = "(anonymous namespace)::";
    if (const size_t at = name.find(unnamed); at < name.find('(') + 1)
      name.remove_prefix(at + unnamed.size());
    name = trim(name.substr(0, name.find_first_of("(@<.")));
    if (name.empty()) name = "??";
    const std::string_view file =
        file_mapped_at(parse_integer<uint64_t>(words[1].substr(2), 16).value_or(0), mappings);
    Frame& frame = stack.emplace_back(
        Frame{.function = std::string(name),
              .is_library = file.empty() || contains(file, ".so") || is_library_function(name)});
    if (const size_t at = line.rfind(") at "); at != std::string_view::npos)
      read_source_line(line.substr(at + 5), frame);
  }
  std::ranges::reverse(stack);
  return stack;
}

void take_native_stack(ProcessState& process, TimePoint deadline) {
  // To attach would hang, or would wake it.
  if (process.state == RunState::in_kernel || process.state == RunState::stopped) return;
  const std::string pid = std::to_string(process.pid);
  const std::string maps = read_file("/proc/" + pid + "/maps").value_or("");
  Environment env = current_environment();
  for (const char* name : {"DEBUGINFOD_URLS", "LD_PRELOAD", "PYTHONHOME", "PYTHONPATH"})
    env.erase(name);
  for (auto& [source, words] : stack_tools()) {
    const auto path = find_program(words[0], env);
    if (!path || Clock::now() >= deadline) continue;
    if (source == StackSource::py_spy && !contains(maps, "python")) continue;
    words[0] = *path;
    words.push_back(pid);
    Captured result;
    try {
      result = capture({.argv = words, .env = env, .deadline = deadline - Clock::now()});
    } catch (const Failure&) {
      continue;
    }
    // gdb attaches with a SIGSTOP, which outlives it.
    if (result.timed_out && source == StackSource::gdb) ::kill(process.pid, SIGCONT);
    std::vector<Stack> threads = source == StackSource::py_spy
                                     ? parse_py_spy(result.out)
                                     : std::vector<Stack>{parse_native_stack(result.out, maps)};
    if (threads.empty() || threads[0].empty()) continue;
    process.threads = std::move(threads);
    process.source = source;
    return;
  }
}

}  // namespace gpulaunch
