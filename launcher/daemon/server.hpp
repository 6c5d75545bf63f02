// A host's PMIx server.
#pragma once

#include <deque>
#include <functional>
#include <map>

#include "launcher/binding.hpp"
#include "launcher/events.hpp"
#include "launcher/messages.hpp"

namespace mprt::launcher {

/// A process has at most one, and never destroys it: libpmix can hang in its own teardown once a
/// client has been killed. It creates no file, so exiting is all the cleaning that it needs.
class Server {
 public:
  /// `send` passes on Joined, Aborted and Fence to the head. It is called from the mailbox.
  Server(const Launch& launch, bool oversubscribed, Mailbox& mailbox,
         std::function<void(Message)> send);

  /// The variables that lead a rank to this server.
  [[nodiscard]] std::vector<std::string> environment_for(Rank rank) const;
  /// Whether the rank has joined and not finalized. Up to date once the mailbox has run.
  [[nodiscard]] bool unfinalized(Rank rank) { return open_sessions_[rank] > 0; }
  /// Ends the oldest fence with what all hosts gave to it.
  void complete_fence(std::string data);

 private:
  struct Upcalls;

  void register_job(const Launch& launch, bool oversubscribed);

  std::string job_name_;  // Random, and known only to the job.
  std::string host_name_;
  std::size_t job_size_;
  Mailbox& mailbox_;
  std::function<void(Message)> send_;
  Topology topology_{"pu:1"};  // Keeps libpmix from discovering one that nobody asks for.
  std::map<Rank, int> open_sessions_;
  std::deque<std::function<void(std::string)>> fences_;
};

}  // namespace mprt::launcher
