#include "launcher/run/watch/watcher_process.hpp"

#include <array>

#include "launcher/system/process/installation.hpp"
#include "launcher/system/process/spawn.hpp"

namespace gpulaunch {
namespace {

// A driver may print to stdout too.
std::optional<Observation> try_parse(std::string_view line) {
  try {
    return parse_observation(line);
  } catch (const Failure&) {
    return std::nullopt;
  }
}

}  // namespace

WatcherProcess::WatcherProcess(EventLoop& loop, const WatchOrder& order, const Environment& env,
                               Listener listener)
    : listener_(std::move(listener)) {
  Pipe pipe = make_pipe();
  pid_ = spawn({.argv = {private_path("gpulaunch-watcher"), format_order(order)},
                .env = env,
                .stdio = {null_device, pipe.write.get(), null_device},
                .ignored_signals = signals_for_the_job()});
  output_ = std::move(pipe.read);
  wait_ = loop.on_readable(output_.get(), [this] { catch_up(); });
}

void WatcherProcess::catch_up() {
  std::array<char, 65536> buffer;  // NOLINT(*-member-init): read fills it.
  ssize_t size = wait_ ? ::read(output_.get(), buffer.data(), buffer.size()) : -1;
  if (size < 0) return;
  if (size == 0) {
    wait_.reset();
    listener_({.failure = "its process died"});
    return;
  }
  // With pages of 64 KiB, a pipe holds more than one read takes.
  while (size > 0) {
    unfinished_line_.append(buffer.data(), static_cast<size_t>(size));
    size = size == std::ssize(buffer) ? ::read(output_.get(), buffer.data(), buffer.size()) : 0;
  }
  for (size_t end = 0; (end = unfinished_line_.find('\n')) != std::string::npos;) {
    const auto observation = try_parse(std::string_view(unfinished_line_).substr(0, end));
    unfinished_line_.erase(0, end + 1);
    if (observation) listener_(*observation);
  }
}

}  // namespace gpulaunch
