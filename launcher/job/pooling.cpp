#include "launcher/job/pooling.hpp"

#include <algorithm>
#include <map>

#include "launcher/cluster/agreement.hpp"
#include "launcher/cluster/sockets.hpp"
#include "runtime/json/codec.hpp"

namespace gpulaunch {
namespace {

struct PooledResult {
  CheckResult result;
};

void describe(Fields& field, PooledResult& pooled) {
  field("name", pooled.result.name);
  field("unknown", pooled.result.unknown);
  field("findings", pooled.result.findings);
}

using PooledResults = std::vector<PooledResult>;

PooledResults merge_results(const std::vector<std::string>& accounts) {
  PooledResults merged;
  std::map<std::string, std::vector<HostFindings>> findings_by_check;
  for (const std::string& account : accounts) {
    const wire::Message fields = wire::unpack(account);
    for (auto& [result] : decode_text<PooledResults>(wire::text_at(fields, 1))) {
      auto same = std::ranges::find(merged, result.name,
                                    [](const PooledResult& one) { return one.result.name; });
      if (same == merged.end()) same = merged.insert(same, {{result.name}});
      if (!same->result.unknown) same->result.unknown = result.unknown;
      findings_by_check[result.name].push_back({fields[0], std::move(result.findings)});
    }
  }
  for (auto& [result] : merged) result.findings = merge_findings(findings_by_check[result.name]);
  return merged;
}

}  // namespace

Findings pool_findings(Cluster& cluster, const JobRequest& request, Findings own) {
  return pool_results(cluster, request, {{.findings = std::move(own)}}).front().findings;
}

std::vector<CheckResult> pool_results(Cluster& cluster, const JobRequest& request,
                                      std::vector<CheckResult> own) {
  if (cluster.size() == 1) return own;
  PooledResults told;
  for (CheckResult& result : own) told.push_back({std::move(result)});
  const Duration timeout = step_timeout(request);
  const auto accounts =
      cluster.gather(wire::pack({own_host_name(), encode(told).compact()}), "its checks", timeout);
  const std::string merged = cluster.broadcast(encode(merge_results(accounts)).compact(), timeout);
  std::vector<CheckResult> results;
  for (auto& [result] : decode_text<PooledResults>(merged)) results.push_back(std::move(result));
  return results;
}

std::vector<GpuUse> gather_gpu_use(Cluster& cluster, const JobRequest& request,
                                   std::vector<GpuUse> own) {
  constexpr int ranks_with_samples = 64;
  if (cluster.size() == 1) return own;
  for (GpuUse& use : own) {
    if (use.ranks.at(0) >= ranks_with_samples) use.samples.clear();
  }
  std::vector<GpuUse> all;
  std::map<std::string, size_t> places;  // Tasks that share a GPU have each watched it.
  for (const std::string& text :
       cluster.gather(encode(own).compact(), "its GPUs' use", step_timeout(request))) {
    for (GpuUse& use : decode_text<std::vector<GpuUse>>(text)) {
      const auto [place, is_new] = places.try_emplace(use.gpu.uuid, all.size());
      if (is_new) {
        all.push_back(std::move(use));
      } else {
        std::ranges::copy(use.ranks, std::back_inserter(all[place->second].ranks));
      }
    }
  }
  return all;
}

}  // namespace gpulaunch
