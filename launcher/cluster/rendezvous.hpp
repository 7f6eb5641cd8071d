#pragma once

// The agents of a job connect to agent 0, the leader, and each side proves that it knows the
// job's secret:
//
//   leader:   "gpulaunch"  VERSION  JOB  NONCE  SHAPE
//   follower: "join"  VERSION  NONCE  PROOF  INDEX  SIZE  HOST  ADDRESSES_THAT_ANSWERED...
//   leader:   "welcome" PROOF INDEX  |  "rejected" FINDING_ID SUMMARY
//
// Every version must keep these three, so that any two can tell their users that they differ.

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "launcher/cluster/cluster_request.hpp"
#include "launcher/cluster/rendezvous_file.hpp"
#include "launcher/model/finding.hpp"
#include "launcher/system/channel.hpp"

namespace gpulaunch {

/// How one agent finds the others.
struct Rendezvous {
  int index = 0;
  int size = 1;
  /// `index` is a wish. The leader is whichever gets the port, and it numbers the others.
  bool any_index = false;
  std::string noun = "node";  // What the user calls an agent: "node" or "task".
  std::string shape;          // The options that make the job elastic, which all must have.

  /// By hand: where the leader listens, and the secret, which may be empty.
  std::optional<Endpoint> endpoint;
  std::string secret;

  /// Under an outer launcher: a name for the job, fit for a file, and where to post the rendezvous
  /// file. With no folders, all agents are on this node and no port is opened.
  std::string job;
  std::vector<std::string> folders;
  std::vector<std::string> expected_hosts;  // If the launcher tells.

  /// In an elastic job the address travels by other means, and `secret` holds: the leader listens
  /// on a free port and calls `on_listening`, and the others are given `leader`.
  std::function<void(const LeaderAddress&)> on_listening;
  std::optional<LeaderAddress> leader;

  Duration join_timeout = default_join_timeout;
  Duration link_timeout = default_link_timeout;
  /// Called once, after some seconds, with what is being waited for.
  std::function<void(const std::string&)> on_long_wait;
};

/// A connection to another agent that has proved itself.
struct Link {
  std::unique_ptr<Channel> channel;
  std::string host;
  int follower_index = 0;             // On the follower's side: the number that it was given.
  std::vector<std::string> answered;  // Those of the leader's addresses that it reaches.
  std::string secret;                 // On the follower's side: the one that it has proved.
};

inline constexpr size_t largest_greeting_bytes = 8192;
inline constexpr Duration long_wait = std::chrono::seconds(5);

/// Where agents on the leader's node connect to it. The kernel vouches for the user at each end.
std::string local_address_of(const Rendezvous& rendezvous);
/// Each side proves under its own role, so that neither can play the other's proof back.
inline constexpr std::string_view leader_role = "first";
inline constexpr std::string_view follower_role = "guest";
std::string prove(const std::string& secret, std::string_view role, const std::string& leader_nonce,
                  const std::string& follower_nonce);
/// For the rejection of a follower on `host`, by either side.
Finding rejection_finding(const std::string& id, const std::string& summary,
                          const std::string& host);

struct Followers {
  std::vector<Link> links;  // By index. The leader's own is empty.
  std::string address;      // One of this node's that all of them reach.
};

/// Runs the leader's RendezvousServer: returns once all have joined, and listens no longer. Nothing
/// if any agent may lead, and another has the port. Throws Refusal, which those who had joined are
/// told of.
std::optional<Followers> accept_followers(EventLoop& loop, const Rendezvous& rendezvous);

/// Runs a follower's RendezvousClient: connects until the leader welcomes it. `handlers` get all
/// that follows the welcome. Throws Refusal.
Link join_leader(EventLoop& loop, const Rendezvous& rendezvous, const Channel::Handlers& handlers);

}  // namespace gpulaunch
