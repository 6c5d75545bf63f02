// The engine's one lock. A thread may enter it again, and lets others in while it waits.
#pragma once

#include <sched.h>

#include <atomic>
#include <cstdint>
#include <mutex>
#include <thread>
#include <utility>

namespace mprt::runtime {

class Lock {
 public:
  void enter() {
    if (!held()) lock();
    ++depth_;
  }
  void leave() {
    if (--depth_ == 0) unlock();
  }
  /// By this thread.
  [[nodiscard]] bool held() const {
    return holder_.load(std::memory_order_relaxed) == std::this_thread::get_id();
  }
  [[nodiscard]] bool outermost() const { return depth_ == 1; }

  /// Suspends this thread's hold from unlock() to lock(), however deep it is.
  class Suspension {
   public:
    explicit Suspension(Lock& lock) : lock_(lock) {}
    void unlock() {
      depth_ = std::exchange(lock_.depth_, 0);
      lock_.unlock();
    }
    void lock() {
      lock_.lock();
      lock_.depth_ = depth_;
    }

   private:
    Lock& lock_;
    int depth_ = 0;
  };

  /// Lets another thread have its turn, if one wants it. A mutex is not fair: without the wait, a
  /// spinning thread would take it straight back.
  void give_way() {
    if (queueing_.load(std::memory_order_relaxed) == 0) return;
    const std::uint32_t turn = turns_;
    Suspension suspension(*this);
    suspension.unlock();
    while (turns_ == turn) ::sched_yield();
    suspension.lock();
  }

 private:
  void lock() {
    if (!mutex_.try_lock()) {
      ++queueing_;
      mutex_.lock();
      --queueing_;
    }
    turns_.store(turns_.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
    holder_.store(std::this_thread::get_id(), std::memory_order_relaxed);
  }
  void unlock() {
    holder_.store({}, std::memory_order_relaxed);
    mutex_.unlock();
  }

  std::atomic<std::thread::id> holder_;
  int depth_ = 0;
  std::mutex mutex_;
  std::atomic<int> queueing_ = 0;         // Threads that want the lock.
  std::atomic<std::uint32_t> turns_ = 0;  // How often it has been taken.
};

}  // namespace mprt::runtime
