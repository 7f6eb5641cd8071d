#pragma once

#include <set>

#include "launcher/supervise/line_merger.hpp"
#include "launcher/supervise/sink.hpp"

namespace gpulaunch {

/// gpulaunch's own stdout or stderr, or both where they are one file: what the ranks' lines share.
class Outlet {
 public:
  using Source = LineMerger::Source;

  /// `on_error` is called once, with the errno of the first write that fails.
  Outlet(EventLoop& loop, int fd, std::function<void(int)> on_error);

  [[nodiscard]] int fd() const { return fd_; }
  [[nodiscard]] bool is_terminal() const { return terminal_; }

  Source add_source(std::string tag, bool raw) { return merger_.add_source(std::move(tag), raw); }
  void feed(Source source, std::string_view bytes);
  void finish(Source source);
  /// Replaces the source's unfinished line. Only a terminal shows it.
  void replace(Source source, std::string_view text);
  void end_line();
  void on_resize();

  [[nodiscard]] bool is_full() const { return sink_.is_full(); }
  [[nodiscard]] bool is_busy() const { return sink_.is_busy(); }
  /// Calls back once, after is_full() was true and no longer need be.
  void when_ready(EventLoop::Callback resume) { paused_.push_back(std::move(resume)); }

 private:
  void send();
  void on_sink_change();

  EventLoop& loop_;
  int fd_;
  bool terminal_;
  std::function<void(int)> on_error_;
  LineMerger merger_;
  Sink sink_;
  std::string bytes_;
  std::vector<EventLoop::Callback> paused_;
  std::set<Source> unshown_;
  EventLoop::Handle show_timer_;
};

}  // namespace gpulaunch
