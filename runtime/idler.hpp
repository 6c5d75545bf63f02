// What a rank does while it has nothing to do: it spins, then yields, then sleeps. When ranks
// outnumber cores it yields at once. With several threads, it also has them take turns.
#pragma once

#include <condition_variable>

#include "base/clock.hpp"
#include "base/poller.hpp"
#include "runtime/explain/vigil.hpp"
#include "runtime/lock.hpp"

namespace mprt::runtime {

class Call;
class Engine;
class Recorder;

class Idler {
 public:
  /// One stretch of waiting in which nothing has happened.
  struct Spell {
    std::uint32_t polls = 0;
    Clock::time_point since;  // Set once the first spins are over.
  };

  Idler(Engine& engine, Poller& poller, std::chrono::microseconds spin_time);

  /// For a waiting call, after a progress() that found nothing.
  [[gnu::always_inline]] void idle(Spell& spell, const Call& call, Goal goal) {
    if ((++spell.polls & spin_mask_) == 0) {
      rest(spell, call, {goal.request, goal.probe, goal.has_deadline});
    }
  }
  /// The same, for a call that does not wait.
  void found_nothing(const Call& call) noexcept;
  /// After a progress() that found something. A rank that is never idle has duties too.
  [[gnu::always_inline]] void busy() {
    if (++finds_ % 64 == 0) [[unlikely]] {
      look_up();
    }
  }
  /// Ends a sleep. Any thread may call it, without the lock.
  void wake() const noexcept { alarm_.signal(); }

  void share_cores();
  void allow_threads();
  [[nodiscard]] bool threaded() const { return threaded_; }
  /// Tells `recorder` of every call; and if `promptly`, of a wait from its first poll on.
  void record(Recorder& recorder, bool promptly);
  /// Whether calls must say when they begin and end: for the lock, or for the recorder.
  [[nodiscard]] bool attended() const { return attended_; }
  /// Whether no other thread can be using the engine.
  [[nodiscard]] bool exclusive() const { return !threaded_ || lock_.held(); }
  void begin_call(const char* name);
  void end_call();
  /// The lock alone. Only with threads.
  void enter() { lock_.enter(); }
  void leave();

 private:
  void rest(Spell& spell, const Call& call, Goal goal) noexcept;
  void look_up() noexcept;
  bool glance();
  bool sleep();
  bool nap(std::chrono::milliseconds length);
  void wake_sleepers();

  std::uint32_t spin_mask_;
  std::uint32_t finds_ = 0;
  bool attended_ = false;
  bool threaded_ = false;
  bool oversubscribed_ = false;
  Engine& engine_;
  Poller& poller_;
  EventDescriptor alarm_;  // Not in the poller, where another thread might silence it.
  std::chrono::microseconds spin_time_;
  std::chrono::nanoseconds glanced_{};
  Recorder* recorder_ = nullptr;
  List<Vigil> vigils_;       // The threads in rest().
  std::uint64_t epoch_ = 0;  // How often they have been woken.

  Lock lock_;

  // One sleeping thread, the watcher, waits on the poller. Any others wait for a signal from it.
  std::condition_variable_any signal_;
  int awaiting_signal_ = 0;
  bool watched_ = false;
  bool watcher_woken_ = false;
};

}  // namespace mprt::runtime
