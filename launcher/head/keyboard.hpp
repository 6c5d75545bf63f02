#pragma once

#include <functional>
#include <string>

#include "base/poller.hpp"

namespace mprt::launcher {

/// mprun's standard input, read a piece at a time as rank 0 takes it.
class Keyboard {
 public:
  /// `send` gets each piece, and an empty one at the end.
  Keyboard(Poller& poller, std::function<void(std::string)> send)
      : poller_(poller), send_(std::move(send)) {}

  void request();
  /// To be called now and then: a job in the background gets its terminal back unannounced.
  void retry();

 private:
  void read();

  Poller& poller_;
  std::function<void(std::string)> send_;
  Poller::Watch watch_;
  bool in_background_ = false;
};

}  // namespace mprt::launcher
