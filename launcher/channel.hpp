// Messages between the head and a daemon, over the daemon's standard input and output. No port is
// opened, so a host is reachable exactly when its remote shell is.
#pragma once

#include "launcher/messages.hpp"
#include "launcher/outlet.hpp"

namespace mprt::launcher {

class Channel {
 public:
  struct Handlers {
    std::function<void(Message)> message;
    /// Called once, with the reason unless the other side simply hung up.
    std::function<void(const std::string& error)> closed;
  };

  /// Nothing counts until `greeting` has arrived. A handler may not destroy the channel.
  Channel(Poller& poller, Descriptor input, Descriptor output, std::string greeting,
          Handlers handlers);

  static Outlet::Data frame(Message message) {
    return std::make_shared<const std::string>(encode(std::move(message)));
  }
  void send(Outlet::Data frame) { output_.write(std::move(frame)); }
  void send(Message message) { send(frame(std::move(message))); }
  void send_raw(std::string bytes) { output_.write(std::move(bytes)); }

  [[nodiscard]] bool flushed() const { return output_.idle(); }
  [[nodiscard]] bool greeted() const { return greeting_.empty(); }
  /// Counts its own calls since something last arrived. Called once a second, it measures silence
  /// without the time for which this process was itself stopped.
  std::uint32_t count_silence() { return silence_++; }

 private:
  void receive();
  void close(const std::string& error);

  Descriptor input_;
  Poller::Watch watch_;
  Outlet output_;
  std::string greeting_;
  Handlers handlers_;
  std::string received_;
  std::uint32_t silence_ = 0;
};

}  // namespace mprt::launcher
