#include "launcher/supervise/outlet.hpp"

#include "launcher/supervise/pty.hpp"

namespace gpulaunch {

Outlet::Outlet(EventLoop& loop, int fd, std::function<void(int)> on_error)
    : loop_(loop),
      fd_(fd),
      terminal_(::isatty(fd) != 0),
      on_error_(std::move(on_error)),
      merger_(terminal_ ? terminal_width(fd) : 0),
      sink_(loop, fd, [this] { on_sink_change(); }) {}

void Outlet::feed(Source source, std::string_view bytes) {
  merger_.feed(source, bytes, bytes_);
  send();
  if (!merger_.has_unshown(source)) return;
  // The rest of a line usually follows at once. What is still unfinished after this is a prompt.
  constexpr std::chrono::milliseconds patience{30};
  unshown_.insert(source);
  if (show_timer_) return;
  show_timer_ = loop_.after(patience, [this] {
    show_timer_.reset();
    for (const Source each : std::exchange(unshown_, {})) merger_.show_unfinished(each, bytes_);
    send();
  });
}

void Outlet::finish(Source source) {
  merger_.finish(source, bytes_);
  send();
}

void Outlet::replace(Source source, std::string_view text) {
  if (!terminal_) return;
  merger_.discard(source, bytes_);
  merger_.feed(source, text.substr(0, terminal_width(fd_) - 1), bytes_);
  merger_.show_unfinished(source, bytes_);
  send();
}

void Outlet::end_line() {
  merger_.end_line(bytes_);
  send();
}

void Outlet::on_resize() {
  if (terminal_) merger_.resize(terminal_width(fd_));
}

void Outlet::send() { sink_.write(bytes_); }

void Outlet::on_sink_change() {
  if (const int error = sink_.error(); error != 0 && on_error_) std::exchange(on_error_, {})(error);
  for (const EventLoop::Callback& resume : std::exchange(paused_, {})) resume();
}

}  // namespace gpulaunch
