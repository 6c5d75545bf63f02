// A rank's BTLs: opens them, exchanges their addresses, and gives each peer the first that reaches
// it, of self, shm, verbs and tcp.
#pragma once

#include <array>
#include <map>
#include <memory>

#include "pml/pml.hpp"
#include "runtime/directory.hpp"
#include "runtime/settings.hpp"

namespace mprt::runtime {

class Transports final : public pml::Router {
 public:
  Transports(Job& job, Poller& poller, pml::Pml& pml, const Settings& settings);
  ~Transports();

  /// Collective over the job.
  void start();
  /// Tells the user of something that does not stop the job.
  void notice(const std::string& text) { directory_.notice(text); }

  btl::Endpoint& route(Rank peer) override;

  void prepare_to_sleep();
  void woken();
  [[nodiscard]] bool drained();
  void expect_hangups();
  void keep(MutableBytes memory);
  void forget(MutableBytes memory);

  /// Whether some BTL has descriptors that need attention even while the rank is busy.
  [[nodiscard]] bool networked() const { return networked_; }
  [[nodiscard]] btl::Counters counters() const;

  struct Route {
    btl::Endpoint* endpoint = nullptr;
    std::size_t next = 0;                  // The first kind that has not been tried.
    std::vector<std::string> passed_over;  // Each better BTL, with the reason.
  };
  /// The peers that this rank has dealt with.
  [[nodiscard]] const std::map<Rank, Route>& routes() const { return routes_; }

 private:
  enum Kind : std::size_t { self, shm, verbs, tcp, kinds };
  class Slot;
  using Factory = std::function<std::unique_ptr<btl::Btl>(btl::Host&)>;

  void open(Kind kind, bool required, const Factory& factory);
  void open_network();
  void exchange();
  /// Why a BTL need not be tried for a peer.
  std::optional<std::string> obstacle(Rank peer, Kind kind);
  void pass_over(Rank peer, Kind kind, const std::string& reason);
  void for_each_btl(auto&& visit) const;

  Job& job_;
  Poller& poller_;
  pml::Pml& pml_;
  const Settings& settings_;
  Directory directory_;
  bool networked_ = false;
  std::map<Rank, Route> routes_;
  std::array<std::unique_ptr<Slot>, kinds> slots_;
};

}  // namespace mprt::runtime
