#include "runtime/simulator/faults.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/resource.h>

#include <algorithm>
#include <csignal>
#include <ctime>
#include <mutex>
#include <thread>

#include "runtime/base/descriptor.hpp"
#include "runtime/base/duration.hpp"
#include "runtime/base/text.hpp"
#include "runtime/simulator/model.hpp"

namespace gpulaunch::simulator {
namespace {

void trace(std::string_view call, const Subject& subject) {
  const std::string path = variable("GPULAUNCH_SIMULATOR_TRACE");
  if (path.empty()) return;
  const Descriptor file(::open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
  write_all(file.get(), fmt::format("{} pid={} rank={} gpu={}\n", call, ::getpid(),
                                    variable("GPULAUNCH_RANK"), format_ranges(subject.gpus)));
}

bool is_among(std::optional<int> gpu, const std::vector<int>& gpus) {
  return !gpu || std::ranges::find(gpus, *gpu) != gpus.end();
}

bool applies(const Fault& fault, const Subject& subject) {
  const size_t equals = fault.unless.find('=');
  if (equals != std::string::npos &&
      variable(fault.unless.substr(0, equals).c_str()) == fault.unless.substr(equals + 1)) {
    return false;
  }
  // A slow link holds back every rank of a ring, not only those at its ends.
  const bool of_ring = fault.bandwidth_gbs && !subject.members.empty();
  return is_among(fault.gpu, of_ring ? subject.members : subject.gpus) &&
         (fault.kernel.empty() || fault.kernel == subject.kernel) &&
         is_among(fault.peer, subject.members) &&
         (!fault.rank || variable("GPULAUNCH_RANK") == std::to_string(*fault.rank)) &&
         static_cast<int>(subject.members.size()) >= fault.min_ranks;
}

int count_call(const Fault& fault) {
  static std::mutex mutex;
  static auto& counts = *new std::map<const Fault*, int>;
  const std::lock_guard lock(mutex);
  return counts[&fault]++;
}

double thread_seconds() {
  timespec now{};
  ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec) / 1e9;
}

void spend(double seconds, TimeSpent how) {
  if (how == TimeSpent::waiting) return std::this_thread::sleep_for(from_seconds(seconds));
  const Descriptor noise(::open("/dev/urandom", O_RDONLY | O_CLOEXEC));
  std::string buffer(1 << 20, '\0');
  for (const double end = thread_seconds() + seconds; thread_seconds() < end;) {
    if (how == TimeSpent::user) {
      buffer[0] = static_cast<char>(stable_hash(buffer));
    } else if (::read(noise.get(), buffer.data(), buffer.size()) < 0) {
      return;
    }
  }
  [[maybe_unused]] const volatile char kept = buffer[0];  // Or the work is optimised away.
}

[[noreturn]] void crash() {
  const rlimit no_core{0, 0};
  ::setrlimit(RLIMIT_CORE, &no_core);
  std::signal(SIGSEGV, SIG_DFL);
  std::raise(SIGSEGV);
  std::abort();
}

}  // namespace

Verdict intercept(std::string_view call, const Subject& subject) {
  call = plain_call_name(call);
  trace(call, subject);
  Verdict verdict;
  for (const Fault& fault : model().faults) {
    if (plain_call_name(fault.call) != call || !applies(fault, subject)) continue;
    if (fault.after_calls > 0 && count_call(fault) < fault.after_calls) continue;
    if (fault.delay_s > 0) spend(fault.delay_s, fault.spent);
    if (fault.crash) crash();
    if (fault.hang) {
      for (;;) ::pause();
    }
    if (fault.missing && call.starts_with("dlopen")) verdict.error = ENOENT;
    if (fault.error != 0) verdict.error = fault.error;
    if (!fault.message.empty()) verdict.message = fault.message;
    verdict.wrong_data = verdict.wrong_data || fault.wrong_data;
    if (fault.bandwidth_gbs) {
      verdict.bandwidth_gbs = std::min(*fault.bandwidth_gbs, verdict.bandwidth_gbs.value_or(1e9));
    }
  }
  return verdict;
}

const char* absence(std::string_view soname, const char* symbol) {
  if (symbol != nullptr) {
    const auto removes = [&](const Fault& fault) { return fault.missing && fault.call == symbol; };
    return std::ranges::any_of(model().faults, removes) ? symbol : nullptr;
  }
  const Verdict verdict = intercept(fmt::format("dlopen {}", soname));
  if (verdict.error == 0) return nullptr;
  thread_local std::string reason;
  reason =
      !verdict.message.empty()
          ? verdict.message
          : fmt::format("{}: cannot open shared object file: No such file or directory", soname);
  return reason.c_str();
}

}  // namespace gpulaunch::simulator
