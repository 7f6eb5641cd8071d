#include "launcher/job/elastic/losses.hpp"

#include <algorithm>
#include <utility>

#include "launcher/system/process/accounts.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {

Losses::Losses(EventLoop& loop, const NodePool& pool, const Steps* steps, BadParts& bad,
               std::function<void(const Finding&)> warn)
    : loop_(loop), pool_(pool), steps_(steps), bad_(bad), warn_(std::move(warn)) {}

void Losses::add(const Departure& node, bool ends_attempt) {
  if (is_step_ending_ && !node.was_silent) {
    survivors_.insert(node.number);
    return;
  }
  if (node.signal == 0 && steps_ != nullptr && steps_->ends_with_any_task()) is_step_ending_ = true;
  if (ends_attempt || is_step_ending_) {
    members_.push_back(node);
  } else if (node.signal != 0) {
    survivors_.insert(node.number);
  } else {
    spares_.push_back(node);
    const Duration pause = node.was_silent ? 4 * time_to_kill_all : time_to_kill_all;
    pause_ = loop_.after(pause, [this] {
      if (!any()) blame_spares();
    });
  }
}

void Losses::blame_spares() {
  for (Departure& node : std::exchange(spares_, {})) {
    bad_.add({.hosts = {node.host}});
    node.finding.severity = Severity::warning;
    node.finding.evidence.emplace_back("it had no ranks");
    warn_(node.finding);
  }
}

Losses::Batch Losses::take() {
  Batch batch{std::exchange(members_, {})};
  // mpirun's signal to the others may be heard of before the death that has caused it.
  std::erase_if(batch.nodes, [this](const Departure& node) {
    if (!is_step_ending_ || node.signal == 0) return false;
    survivors_.insert(node.number);
    return true;
  });
  std::vector<Departure> all = batch.nodes;
  all.insert(all.end(), spares_.begin(), spares_.end());
  const auto has_closed = [](const Departure& node) {
    return node.signal == 0 && !node.was_silent;
  };
  if (steps_ != nullptr) {
    const bool all_killed = pool_.nodes.empty() && !is_step_ending_ && !all.empty() &&
                            std::ranges::all_of(all, has_closed) &&
                            (all.size() > 1 || steps_->has_ended());
    batch.step_was_ended = all_killed || steps_->signal() != 0;
  }
  if (batch.step_was_ended) {
    for (const Departure& node : all) {
      if (has_closed(node)) survivors_.insert(node.number);
    }
    std::erase_if(batch.nodes, has_closed);
    std::erase_if(spares_, has_closed);
  }

  const auto is_here = [&](const auto& node) {
    return steps_ == nullptr
               ? node.first == 0
               : short_host_name(node.second.host) == short_host_name(own_host_name());
  };
  if (all.size() > 1 && std::ranges::all_of(all, &Departure::was_silent) &&
      std::ranges::all_of(pool_.nodes, is_here)) {
    for (Departure& node : batch.nodes) {
      node.finding.evidence.push_back(
          "all the others fell silent together, so the fault may be in "
          "the link of " +
          own_host_name());
    }
    spares_.clear();
    return batch;
  }
  for (const Departure& node : batch.nodes) {
    if (node.signal == 0) bad_.add({.hosts = {node.host}});
  }
  blame_spares();
  return batch;
}

std::set<int> Losses::take_survivors() {
  is_step_ending_ = false;
  return std::exchange(survivors_, {});
}

}  // namespace gpulaunch
