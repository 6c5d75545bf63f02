// Follows a rank's calls and messages. It exists only if a report or a trace is asked for.
#pragma once

#include <memory>

#include "pml/monitor.hpp"
#include "runtime/explain/tracer.hpp"

namespace mprt::runtime {

class Engine;

class Recorder final : public pml::Monitor {
 public:
  /// Null if nothing is asked for. To be called before the PML knows any peer.
  static std::unique_ptr<Recorder> make(Engine& engine, bool traced);
  Recorder(Engine& engine, bool traced);
  virtual ~Recorder() = default;

  void enter(const char* call);
  void leave();
  /// The call finds nothing to do, and has found nothing for so long.
  void waiting(Clock::time_point now, Clock::duration waited);
  void polling();

  /// Before the last fence, and after it.
  void hand_in();
  void conclude();
  /// The job is about to be aborted.
  void salvage();

 private:
  struct Lane {
    std::uint32_t sent = 0;
    std::uint32_t arrived = 0;
  };

  void sending(Rank to, pml::Envelope envelope, std::uint64_t size, bool eager) override;
  void arrived(Rank from, pml::Envelope envelope, std::uint64_t size, pml::Message* kept) override;
  void taken(const pml::Message& message) override;
  void ended(const pml::Transfer& transfer, bool copied) override;
  void moved(const pml::Piece& piece) override;

  void count(explain::Protocol protocol, std::uint64_t size);
  explain::Event& trace(explain::Event::Kind kind, Rank peer, pml::Envelope envelope,
                        std::uint64_t size);
  void trace_receive(Rank from, pml::Envelope envelope, std::uint64_t size, std::uint32_t number);
  void complete_account();
  void print_report() const;

  Engine& engine_;
  Line line_;
  std::unique_ptr<Tracer> tracer_;
  std::vector<Lane> lanes_;  // By peer, for a trace.
  Clock::time_point began_ = Clock::now();
  explain::Account account_;
};

}  // namespace mprt::runtime
