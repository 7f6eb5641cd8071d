#include "launcher/system/supervisor/rank_stream.hpp"

#include <fcntl.h>
#include <algorithm>
#include <array>

#include "launcher/system/supervisor/console.hpp"

namespace gpulaunch {

RankStream::RankStream(EventLoop& loop, Descriptor input, Destinations destinations)
    : loop_(loop), input_(std::move(input)), to_(std::move(destinations)) {
  on_resize();
  resume();
}

void RankStream::catch_up() {
  // A pipe holds 16 pages, of whatever size, and a pty empties in pieces. A writer that goes on
  // must not keep us here.
  const int pipe_bytes = ::fcntl(input_.get(), F_GETPIPE_SZ);
  const int reads = pipe_bytes < 0 ? 20 : std::max(1, pipe_bytes / 65536);
  for (int i = 0; i < reads && read_once();) ++i;
}

void RankStream::close_when_empty() {
  closing_ = true;
  if (wait_) on_readable();
}

std::string RankStream::tail() const {
  return tail_.substr(tail_.size() - std::min(tail_.size(), to_.tail_bytes));
}

void RankStream::on_resize() const {
  if (!input_ || to_.outlet == nullptr || !to_.outlet->is_terminal()) return;
  // A progress bar fills the width that it is told. With the tag before it, it would wrap.
  copy_window_size(to_.outlet->fd(), input_.get(), to_.tag_columns);
}

bool RankStream::must_pause() const {
  return (to_.outlet != nullptr && to_.outlet->sink().is_full()) ||
         (to_.log != nullptr && to_.log->is_full());
}

void RankStream::resume() {
  if (!input_ || wait_) return;
  wait_ = loop_.on_readable(input_.get(), [this] { on_readable(); });
  if (closing_) on_readable();
}

void RankStream::on_readable() {
  do {
    if (must_pause()) {
      wait_.reset();  // The pipe fills, and that slows the rank.
      return;
    }
  } while (read_once() && closing_);
  if (closing_) close();
}

bool RankStream::read_once() {
  if (!input_) return false;
  std::array<char, 65536> buffer;
  const ssize_t got = ::read(input_.get(), buffer.data(), buffer.size());
  if (got <= 0) {
    if (got == 0 || (errno != EAGAIN && errno != EINTR)) close();  // A pty ends with EIO.
    return false;
  }
  const std::string_view bytes(buffer.data(), static_cast<size_t>(got));
  if (to_.on_output) to_.on_output(bytes);
  const std::string_view shown = to_.stamper ? to_.stamper->stamp(bytes) : bytes;
  if (to_.outlet != nullptr) to_.outlet->feed(to_.source, shown);
  if (to_.log != nullptr) to_.log->write(for_log_.assign(shown));

  const std::string_view last = bytes.substr(bytes.size() - std::min(bytes.size(), to_.tail_bytes));
  if (tail_.size() + last.size() > 2 * to_.tail_bytes) {
    tail_.erase(0, tail_.size() + last.size() - to_.tail_bytes);
  }
  tail_ += last;
  return true;
}

void RankStream::close() {
  if (!input_) return;
  wait_.reset();
  input_.close();
  if (to_.outlet != nullptr) to_.outlet->finish(to_.source);
}

}  // namespace gpulaunch
