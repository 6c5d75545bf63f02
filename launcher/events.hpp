// Signals and other threads, as events of a Poller.
#pragma once

#include <csignal>
#include <functional>
#include <mutex>
#include <vector>

#include "base/poller.hpp"

namespace mprt::launcher {

/// Blocks signals for good, and calls a handler for them instead. To be made before any thread.
class Signals {
 public:
  Signals(Poller& poller, const std::vector<int>& signals, std::function<void(int)> handler);

 private:
  Descriptor queue_;
  Poller::Watch watch_;
};

/// Carries work from other threads to the poller's.
class Mailbox {
 public:
  explicit Mailbox(Poller& poller) : wakeup_(poller) {}

  void post(std::function<void()> work);
  /// To be called after each dispatch.
  void run();

 private:
  Wakeup wakeup_;
  std::mutex mutex_;
  std::vector<std::function<void()>> waiting_;
};

}  // namespace mprt::launcher
