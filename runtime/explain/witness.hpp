// Tells mprun, or the user, why this rank is not getting anywhere. It acts only when a call has
// nothing to do, and then a few times a second: there is no thread, and nothing on a fast path.
#pragma once

#include "base/clock.hpp"
#include "explain/snapshot.hpp"
#include "runtime/explain/line.hpp"
#include "runtime/explain/vigil.hpp"

namespace mprt::runtime {

class Engine;

class Witness {
 public:
  explicit Witness(Engine& engine);

  /// A call has just seen that its wait is not over, and that there is no progress to make. Every
  /// other thread that is inside the runtime is in such a wait, and among `vigils` too. The epoch
  /// changes whenever a thread may have ended another's wait.
  void waiting(const List<Vigil>& vigils, std::uint64_t epoch, Clock::time_point now) {
    if (now >= next_look_) look_if_settled(vigils, epoch, now);
  }
  /// The same for a call that does not wait.
  void polling(const Call& call);

 private:
  void look_if_settled(const List<Vigil>& vigils, std::uint64_t epoch, Clock::time_point now);
  /// `state` is the most that can be said from the threads' whereabouts.
  void look(const List<Vigil>& vigils, explain::State state, Clock::time_point now);
  [[nodiscard]] explain::State judge(const List<Vigil>& vigils) const;
  void print(const List<Vigil>& vigils, std::string_view heading);

  Engine& engine_;
  Line line_;
  Clock::time_point next_look_;
  std::chrono::nanoseconds next_polling_look_{};
  explain::Pulse pulse_;
  Clock::time_point since_;  // When the traffic was last seen to change.
  explain::Pulse told_;
  bool printed_ = false;
  std::optional<explain::Question> question_;
};

}  // namespace mprt::runtime
