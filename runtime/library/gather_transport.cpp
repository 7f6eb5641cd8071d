#include <exception>
#include <map>

#include "runtime/library/transport.hpp"
#include "runtime/wire/message.hpp"

namespace gpulaunch {
namespace {

// Each rank contributes CALL VALUE, then a KEY VALUE for each set since its last contribution.
class GatherTransport : public Transport {
 public:
  GatherTransport(World::AllGather all_gather, int size)
      : all_gather_(std::move(all_gather)), size_(static_cast<size_t>(size)) {}

  void set(std::string_view key, std::string_view value, World::Timeout /*timeout*/) override {
    values_[std::string(key)] = unsent_[std::string(key)] = value;
  }

  std::string get(std::string_view key, World::Timeout /*timeout*/) override {
    const auto found = values_.find(std::string(key));
    if (found != values_.end()) return found->second;
    throw Error("no rank has set the key \"" + std::string(key) + '"' +
                (size_ == 1 ? "" : ": over MPI, call barrier() between set() and get()"));
  }

  std::vector<std::string> gather(std::string_view call, std::string_view value,
                                  World::Timeout timeout) override {
    if (failure_) std::rethrow_exception(failure_);
    try {
      return read_all(all_gather_(contribution(call, value), timeout));
    } catch (const Error&) {
      failure_ = std::current_exception();
      throw;
    } catch (const wire::Malformed& error) {
      throw Error(std::string("cannot read the result of an all-gather: ") + error.what());
    }
  }

 private:
  std::string contribution(std::string_view call, std::string_view value) {
    wire::Message message{std::string(call), std::string(value)};
    for (const auto& [key, unsent] : std::exchange(unsent_, {})) {
      message.insert(message.end(), {key, unsent});
    }
    return wire::pack(message);
  }

  std::vector<std::string> read_all(const std::vector<std::string>& contributions) {
    if (contributions.size() != size_) throw wire::Malformed("it has not one value for each rank");
    std::vector<std::string> gathered;
    std::string first_call;
    for (const std::string& packed : contributions) {
      const wire::Message message = wire::unpack(packed);
      const std::string& call = wire::text_at(message, 0);
      if (gathered.empty()) first_call = call;
      if (call != first_call) reject_calls(first_call, gathered.size(), call);
      gathered.push_back(wire::text_at(message, 1));
      for (size_t i = 2; i < message.size(); i += 2) {
        values_[message[i]] = wire::text_at(message, i + 1);
      }
    }
    return gathered;
  }

  [[noreturn]] static void reject_calls(const std::string& first, size_t rank,
                                        const std::string& other) {
    throw Error("the ranks made different collective calls: rank 0 called " + first +
                ", and rank " + std::to_string(rank) + " called " + other);
  }

  World::AllGather all_gather_;
  size_t size_;
  std::map<std::string, std::string> values_;
  std::map<std::string, std::string> unsent_;
  std::exception_ptr failure_;
};

}  // namespace

std::unique_ptr<Transport> make_gather_transport(World::AllGather all_gather, int size) {
  return std::make_unique<GatherTransport>(std::move(all_gather), size);
}

}  // namespace gpulaunch
