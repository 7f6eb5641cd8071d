#pragma once

#include "launcher/supervise/outlet.hpp"
#include "runtime/base/descriptor.hpp"

namespace gpulaunch {

/// Reads one pipe or pty of a rank, into an outlet, a log file and the memory of its last lines.
class RankStream {
 public:
  struct Destinations {
    Outlet* outlet = nullptr;  // Null if the stream is not shown.
    Outlet::Source source = 0;
    size_t tag_columns = 0;
    Descriptor log;
    std::function<void(int)> on_log_error;
    size_t tail_bytes = 0;
  };

  RankStream(EventLoop& loop, Descriptor input, Destinations destinations);
  RankStream(const RankStream&) = delete;
  RankStream& operator=(const RankStream&) = delete;
  ~RankStream() = default;

  /// Reads what is there now, even if the outlet is full.
  void catch_up();
  /// For when no writer of the job is left: the stream ends once it has been read empty.
  void close_when_empty();
  [[nodiscard]] bool is_closed() const { return !input_; }
  [[nodiscard]] std::string tail() const;
  void on_resize() const;

 private:
  void watch();
  void on_readable();
  bool read_once();
  void close();

  EventLoop& loop_;
  Descriptor input_;
  Destinations to_;
  EventLoop::Handle wait_;
  bool closing_ = false;
  std::string tail_;
};

}  // namespace gpulaunch
