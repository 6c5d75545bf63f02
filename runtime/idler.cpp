#include "runtime/idler.hpp"

#include <sched.h>

#include "runtime/call.hpp"
#include "runtime/explain/recorder.hpp"
#include "runtime/explain/witness.hpp"

namespace mprt::runtime {
namespace {

using namespace std::chrono_literals;

/// Long enough that a reply to a small message never finds the rank in a system call.
constexpr auto spin_before_yielding = 100us;
constexpr auto long_nap = 500ms;  // Deadlines and questions are seen to between naps.
constexpr std::uint32_t polls_between_rests = 256;

}  // namespace

Idler::Idler(Engine& engine, Poller& poller, std::chrono::microseconds spin_time)
    : spin_mask_(polls_between_rests - 1),
      engine_(engine),
      poller_(poller),
      spin_time_(spin_time) {}

void Idler::rest(Spell& spell, const Call& call, Goal goal) noexcept try {
  const Clock::time_point now = Clock::now();
  if (spell.since == Clock::time_point{}) {
    spell.since = now;
    wake_sleepers();  // What this thread did before may be what they wait for.
  }
  const auto waited = now - spell.since;
  Vigil vigil(call, goal, epoch_);
  vigils_.push_back(vigil);
  engine_.witness().waiting(vigils_, epoch_, now);
  if (recorder_ != nullptr) recorder_->waiting(now, waited);
  const bool tired = waited >= spin_time_;
  if (glance() || (tired && sleep())) {
    spell = {};
  } else if (tired) {
    spell.polls = spin_mask_;  // Back to sleep after one poll.
  } else {
    lock_.give_way();
    if (oversubscribed_ || waited > spin_before_yielding) ::sched_yield();
  }
} catch (const std::exception& error) {
  engine_.abort(1, error.what());
}

void Idler::found_nothing(const Call& call) noexcept try {
  engine_.witness().polling(call);
  if (recorder_ != nullptr) recorder_->polling();
  glance();
  lock_.give_way();
  if (oversubscribed_) ::sched_yield();
} catch (const std::exception& error) {
  engine_.abort(1, error.what());
}

void Idler::look_up() noexcept try {
  glance();
  wake_sleepers();
  lock_.give_way();
} catch (const std::exception& error) {
  engine_.abort(1, error.what());
}

// A rank that never gets to sleep must still see connection requests and device events.
bool Idler::glance() {
  if (!engine_.transports().networked()) return false;
  const auto now = coarse_time();
  return std::exchange(glanced_, now) != now && poller_.dispatch();
}

/// True if something happened.
bool Idler::sleep() {
  if (watched_) {
    Lock::Suspension suspension(lock_);
    ++awaiting_signal_;
    signal_.wait_for(suspension, long_nap);
    --awaiting_signal_;
    return false;
  }

  // A BTL may miss a packet that crosses prepare_to_sleep(). The short nap finds it.
  engine_.transports().prepare_to_sleep();
  bool happened = engine_.progress();
  if (!happened && !nap(1ms)) {
    happened = engine_.progress();
    if (!happened) nap(long_nap);
  }
  happened |= poller_.dispatch();
  engine_.transports().woken();
  return happened;
}

/// False if nothing disturbed it.
bool Idler::nap(std::chrono::milliseconds length) {
  watched_ = true;
  Lock::Suspension suspension(lock_);
  if (threaded_) suspension.unlock();
  bool disturbed = poller_.await(length, alarm_);
  if (threaded_) suspension.lock();
  watched_ = false;
  disturbed |= std::exchange(watcher_woken_, false);
  if (disturbed) alarm_.clear();
  return disturbed;
}

void Idler::wake_sleepers() {
  if (!threaded_) return;
  ++epoch_;
  if (awaiting_signal_ != 0) signal_.notify_all();
  if (watched_ && !std::exchange(watcher_woken_, true)) wake();
}

void Idler::share_cores() {
  oversubscribed_ = true;
  spin_mask_ = 0;
}

void Idler::allow_threads() {
  attended_ = threaded_ = true;
  spin_mask_ = 0;
}

void Idler::record(Recorder& recorder, bool promptly) {
  attended_ = true;
  recorder_ = &recorder;
  if (promptly) spin_mask_ = 0;
}

void Idler::begin_call(const char* name) {
  if (threaded_) enter();
  if (recorder_ != nullptr) recorder_->enter(name);
}

void Idler::end_call() {
  if (recorder_ != nullptr) recorder_->leave();
  if (threaded_) leave();
}

void Idler::leave() {
  if (lock_.outermost()) wake_sleepers();
  lock_.leave();
}

}  // namespace mprt::runtime
