#pragma once

#include <deque>
#include <string>

#include "base/poller.hpp"

namespace mprt::launcher {

/// Writes to a pipe or socket without ever blocking. Once the reader has gone, data is dropped.
class Outlet {
 public:
  /// Shared, so that what goes to every host is held once.
  using Data = std::shared_ptr<const std::string>;

  /// `drained` is called whenever all has been written; never once the reader has gone.
  Outlet(
      Poller& poller, Descriptor descriptor, std::function<void()> drained = [] {});
  Outlet(Outlet&&) = delete;

  /// On a packet socket, each call makes one packet.
  void write(Data data);
  void write(std::string data) { write(std::make_shared<const std::string>(std::move(data))); }
  [[nodiscard]] bool idle() const { return queue_.empty(); }

 private:
  void flush();

  Poller& poller_;
  Descriptor descriptor_;
  Poller::Watch watch_;
  std::function<void()> drained_;
  std::deque<Data> queue_;
  std::size_t written_ = 0;  // Of the first in the queue.
};

}  // namespace mprt::launcher
