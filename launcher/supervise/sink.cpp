#include "launcher/supervise/sink.hpp"

#include <poll.h>
#include <sys/eventfd.h>

#include <condition_variable>
#include <csignal>
#include <mutex>
#include <string>

#include "runtime/base/descriptor.hpp"
#include "runtime/base/error.hpp"

namespace gpulaunch {
namespace {

constexpr size_t full_bytes = 256 << 10;

// Returns errno, or 0. Whoever shares the descriptor may have made it non-blocking.
int write_patiently(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(fd, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(static_cast<size_t>(written));
    } else if (errno == EAGAIN || errno == EINTR) {
      pollfd writable{fd, POLLOUT, 0};
      ::poll(&writable, 1, -1);
    } else {
      return errno;
    }
  }
  return 0;
}

}  // namespace

struct Sink::Shared {
  int fd = -1;
  Descriptor wake{::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  std::mutex mutex;
  std::condition_variable work;
  std::string queued;
  bool writing = false;
  bool awaited = false;
  bool closing = false;
  int error = 0;

  void wake_if_awaited() {
    if (std::exchange(awaited, false)) ::eventfd_write(wake.get(), 1);
  }

  void write_until_closed() {
    sigset_t all;
    ::sigfillset(&all);
    ::pthread_sigmask(SIG_SETMASK, &all, nullptr);
    std::string batch;
    std::unique_lock lock(mutex);
    while (true) {
      work.wait(lock, [&] { return closing || !queued.empty(); });
      if (closing) return;
      batch.swap(queued);
      queued.clear();
      writing = true;
      wake_if_awaited();
      lock.unlock();
      const int failure = write_patiently(fd, batch);
      lock.lock();
      writing = false;
      if (failure != 0 && error == 0) {
        error = failure;
        awaited = true;
      }
      wake_if_awaited();
    }
  }
};

Sink::Sink(EventLoop& loop, int fd, EventLoop::Callback on_change)
    : shared_(std::make_shared<Shared>()) {
  if (!shared_->wake) throw_errno("prepare the output");
  shared_->fd = fd;
  wake_wait_ = loop.on_readable(shared_->wake.get(), [this, on_change = std::move(on_change)] {
    eventfd_t count = 0;
    ::eventfd_read(shared_->wake.get(), &count);
    on_change();
  });
}

Sink::~Sink() {
  if (!writer_.joinable()) return;
  std::unique_lock lock(shared_->mutex);
  shared_->closing = true;
  const bool stuck = shared_->writing;
  lock.unlock();
  shared_->work.notify_one();
  if (stuck) {
    writer_.detach();
  } else {
    writer_.join();
  }
}

void Sink::write(std::string& bytes) {
  if (bytes.empty()) return;
  if (!writer_.joinable())
    writer_ = std::thread([shared = shared_] { shared->write_until_closed(); });
  {
    const std::lock_guard lock(shared_->mutex);
    if (shared_->queued.empty()) {
      shared_->queued.swap(bytes);
    } else {
      shared_->queued.append(bytes);
    }
  }
  bytes.clear();
  shared_->work.notify_one();
}

bool Sink::is_full() const {
  const std::lock_guard lock(shared_->mutex);
  const bool full = shared_->queued.size() >= full_bytes;
  shared_->awaited = shared_->awaited || full;
  return full;
}

bool Sink::is_busy() const {
  const std::lock_guard lock(shared_->mutex);
  const bool busy = shared_->writing || !shared_->queued.empty();
  shared_->awaited = shared_->awaited || busy;
  return busy;
}

int Sink::error() const {
  const std::lock_guard lock(shared_->mutex);
  return shared_->error;
}

}  // namespace gpulaunch
