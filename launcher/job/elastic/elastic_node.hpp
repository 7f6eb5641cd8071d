#pragma once

#include "launcher/job/agent.hpp"
#include "launcher/job/elastic/members.hpp"

namespace gpulaunch {

/// One node of an elastic job, under run_guarded: it joins the coordinator, and follows its orders
/// until the job ends. Node 0 runs the coordinator too, unless a hand-over does. Returns the exit
/// status, or throws Refusal.
int run_elastic_node(const JobRequest& request, const Role& role, NodeCounts counts);

}  // namespace gpulaunch
