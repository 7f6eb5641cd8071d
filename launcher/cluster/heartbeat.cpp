#include "launcher/cluster/heartbeat.hpp"

#include <poll.h>
#include <sys/prctl.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <mutex>
#include <set>
#include <thread>

#include "launcher/model/finding.hpp"
#include "launcher/system/process/spawn.hpp"

namespace gpulaunch {
namespace {

constexpr int beat_period_ms = 400;
constexpr Duration shortest_silence = std::chrono::seconds(2);
constexpr int ticks_of_silence = 16;

class BeatSender {
 public:
  /// Never destroyed, since its thread runs until the process exits.
  static BeatSender& get() {
    static BeatSender& sender = *new BeatSender;
    return sender;
  }

  void add(int socket) {
    const std::lock_guard lock(mutex_);
    sockets_.insert(socket);
  }
  void remove(int socket) {
    const std::lock_guard lock(mutex_);
    sockets_.erase(socket);
  }
  /// Safe in a signal handler.
  void on_signal(int signal) const {
    const int error = errno;
    const auto number = static_cast<char>(signal);
    if (::write(signals_.write.get(), &number, 1) != 1) ::_exit(exit_status::signal_base + signal);
    errno = error;
  }

 private:
  BeatSender() {
    const AllSignalsBlocked blocked;
    std::thread([this] { run(); }).detach();
  }

  [[noreturn]] void run() {
    // Each thread has such a signal. This one wakes an agent that is stopped when its guard dies,
    // whose ranks would otherwise run on.
    ::prctl(PR_SET_PDEATHSIG, SIGCONT);
    char signal = 0;
    while (::read(signals_.read.get(), &signal, 1) != 1) {
      send_to_all({"beat"});
      pollfd wait{signals_.read.get(), POLLIN, 0};
      ::poll(&wait, 1, beat_period_ms);
    }
    send_to_all({"signalled", std::to_string(int{signal})});
    ::_exit(exit_status::signal_base + signal);
  }

  void send_to_all(const wire::Message& message) {
    const std::string frame = wire::frame(message);
    const std::lock_guard lock(mutex_);
    for (const int socket : sockets_) send_between_frames(socket, frame);
  }

  std::mutex mutex_;
  std::set<int> sockets_;
  Pipe signals_ = make_pipe();
};

/// One channel's heartbeat, in both directions. It lasts as long as the channel's handlers.
struct Heartbeat {
  explicit Heartbeat(int channel_socket) : socket(channel_socket) { BeatSender::get().add(socket); }
  Heartbeat(const Heartbeat&) = delete;
  Heartbeat& operator=(const Heartbeat&) = delete;
  ~Heartbeat() { BeatSender::get().remove(socket); }

  int socket;
  int silent_ticks = 0;
  EventLoop::Handle ticker;
};

}  // namespace

void keep_alive(EventLoop& loop, Channel& channel, Duration timeout, Channel::Handlers handlers) {
  channel.set_handlers({});  // Ends an earlier heartbeat on this socket.
  const auto heartbeat = std::make_shared<Heartbeat>(channel.socket());
  heartbeat->ticker = loop.every(std::max(timeout, shortest_silence) / ticks_of_silence,
                                 [state = heartbeat.get(), on_closed = handlers.on_closed] {
                                   if (++state->silent_ticks < ticks_of_silence) return;
                                   state->ticker.reset();
                                   on_closed(ETIME);
                                 });
  handlers.on_message = [heartbeat, pass_on = handlers.on_message](wire::Message message) {
    heartbeat->silent_ticks = 0;
    if (message[0] != "beat") pass_on(std::move(message));
  };
  channel.set_handlers(std::move(handlers));
}

Duration silence_margin(Duration timeout) {
  return std::max(timeout, shortest_silence) / ticks_of_silence +
         std::chrono::milliseconds(2 * beat_period_ms);
}

void announce_signals(const std::vector<int>& signals) {
  BeatSender::get();
  for (const int signal : signals) {
    const auto before = std::signal(signal, [](int got) { BeatSender::get().on_signal(got); });
    if (before == SIG_IGN) std::signal(signal, SIG_IGN);  // Under nohup.
  }
}

}  // namespace gpulaunch
