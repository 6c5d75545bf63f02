// One rank's life, from joining the job to leaving it. All of a rank's state hangs off its Engine.
// Users' calls come in through a Call (call.hpp).
#pragma once

#include <memory>
#include <mprt/error.hpp>

#include "base/descriptor.hpp"
#include "runtime/communicator.hpp"
#include "runtime/idler.hpp"
#include "runtime/job.hpp"
#include "runtime/placement.hpp"
#include "runtime/settings.hpp"
#include "runtime/transports.hpp"

namespace mprt::runtime {

class Call;
class Recorder;
class Witness;

/// Whether messages may have been lost, so that the job cannot go on.
inline bool is_fatal(const Error& error) {
  return error.code() == ErrorCode::transport || error.code() == ErrorCode::protocol;
}

class Engine {
 public:
  /// Returns once every rank of the job has come this far. Ends the job if that fails.
  Engine(std::unique_ptr<Job> job, const Environment& environment);
  ~Engine();

  /// Delivers what was sent and waits for the other ranks. Only destruction may follow.
  void finalize(Call& call);

  [[nodiscard]] Job& job() const { return *job_; }
  [[nodiscard]] const Settings& settings() const { return settings_; }
  [[nodiscard]] pml::Pml& pml() { return pml_; }
  [[nodiscard]] coll::Commons& commons() { return placement_; }
  [[nodiscard]] Transports& transports() { return transports_; }
  [[nodiscard]] Idler& idler() { return idler_; }
  [[nodiscard]] Witness& witness() { return *witness_; }
  [[nodiscard]] const std::shared_ptr<Communicator>& world() const { return world_; }
  [[nodiscard]] const std::shared_ptr<Communicator>& self() const { return self_; }

  /// The first of a pair of contexts that this rank has never used.
  pml::Context new_context();
  /// The live communicator that owns either context of a pair, or null.
  [[nodiscard]] const Communicator* communicator_of(pml::Context context) const;
  [[nodiscard]] const List<Communicator>& communicators() const { return communicators_; }

  /// True if anything happened. A failure here cannot be survived, and ends the job.
  bool progress() noexcept {
    try {
      return pml_.progress();
    } catch (const std::exception& error) {
      abort(1, error.what());
    }
  }

  /// Memory that stays registered until it is freed. It may outlive the engine.
  void keep(MutableBytes memory) { transports_.keep(memory); }
  void forget(MutableBytes memory) { transports_.forget(memory); }

  /// "rank R on HOST: " and the text.
  [[nodiscard]] std::string locate(std::string_view text) const;
  /// The sentence for a receive that is truncated().
  [[nodiscard]] static std::string describe_truncation(const pml::Request& receive);
  /// Ends every rank. The user sees "mprt: " and the located text.
  [[noreturn, gnu::cold]] void abort(int status, std::string_view text) const;

 private:
  friend Communicator;

  [[nodiscard]] Settings settings_or_abort(const Environment& environment) const;
  void mention_unreceived();

  // Destroyed bottom to top. The BTLs go before the PML, whose fragments they may still name.
  std::unique_ptr<Job> job_;
  std::unique_ptr<Witness> witness_;
  std::unique_ptr<Recorder> recorder_;  // Null unless a report or a trace is asked for.
  Settings settings_;
  Poller poller_;
  pml::Pml pml_;
  Placement placement_{*job_, pml_};
  Transports transports_;
  Idler idler_;
  std::uint32_t context_pairs_ = 0;
  List<Communicator> communicators_;
  std::shared_ptr<Communicator> world_;
  std::shared_ptr<Communicator> self_;
};

}  // namespace mprt::runtime
