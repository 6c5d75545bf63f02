#pragma once

#include <condition_variable>
#include <string>

#include "launcher/events.hpp"

namespace mprt::launcher {

/// mprun's standard input, read a piece at a time as rank 0 takes it. Like a Sink it has a thread
/// that is never joined: a read can block even after poll(), if a pager takes the bytes first.
class Keyboard {
 public:
  /// `send` is called from the mailbox with each piece, and with an empty one at the end.
  Keyboard(Mailbox& mailbox, std::function<void(std::string)> send)
      : mailbox_(mailbox), send_(std::move(send)) {}

  void request();

 private:
  void run();

  Mailbox& mailbox_;
  std::function<void(std::string)> send_;
  bool started_ = false;
  std::mutex mutex_;
  std::condition_variable requested_;
  bool wanted_ = false;
};

}  // namespace mprt::launcher
