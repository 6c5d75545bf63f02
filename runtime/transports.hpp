// A rank's BTLs: opens them, exchanges their addresses, and gives each peer the first that reaches
// it, of self, shm, verbs and tcp.
#pragma once

#include <array>
#include <map>
#include <memory>

#include "pml/pml.hpp"
#include "runtime/job.hpp"
#include "runtime/settings.hpp"

namespace mprt::runtime {

class Transports final : public pml::Router {
 public:
  Transports(Job& job, Poller& poller, pml::Pml& pml, const Settings& settings);
  ~Transports();

  /// Collective over the job. `notices` join the BTLs' own.
  void start(std::vector<std::string> notices);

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
  struct Card;

  void open(Kind kind);
  void open_network();
  void exchange(const std::string& key);
  const Card& card_of(Rank peer);
  void pass_over(Rank peer, Kind kind, const std::string& reason);
  void for_each_btl(auto&& visit) const;

  Job& job_;
  Poller& poller_;
  pml::Pml& pml_;
  const Settings& settings_;
  Token token_;
  std::string card_key_;
  std::map<Rank, std::unique_ptr<Card>> cards_;
  std::vector<std::string> notices_;  // Until the next exchange.
  bool started_ = false;
  bool networked_ = false;
  std::map<Rank, Route> routes_;
  std::array<std::unique_ptr<Slot>, kinds> slots_;
};

}  // namespace mprt::runtime
