#pragma once

#include <memory>
#include <string>
#include <thread>

#include "launcher/process/event_loop.hpp"

namespace gpulaunch {

/// Writes to an inherited descriptor from a thread. The descriptor is shared with other programs
/// and must stay blocking, yet a slow reader must not hold up the event loop.
class Sink {
 public:
  /// `on_change` is called from the loop when there is room again, or a write has failed.
  Sink(EventLoop& loop, int fd, EventLoop::Callback on_change);
  Sink(const Sink&) = delete;
  Sink& operator=(const Sink&) = delete;
  /// Abandons what is not yet written.
  ~Sink();

  /// Leaves `bytes` empty, though with room to fill again.
  void write(std::string& bytes);
  /// Whether writers should pause. `on_change` follows a true.
  [[nodiscard]] bool is_full() const;
  /// Whether anything is still to be written. `on_change` follows a true.
  [[nodiscard]] bool is_busy() const;
  /// The errno of the first write that failed, or 0. What cannot be written is dropped.
  [[nodiscard]] int error() const;

 private:
  struct Shared;
  std::shared_ptr<Shared> shared_;
  EventLoop::Handle wake_wait_;
  std::thread writer_;
};

}  // namespace gpulaunch
