// A rank's end of the launcher socket. Without one, packets go nowhere and none arrive.
#pragma once

#include <chrono>

#include "explain/packets.hpp"

namespace mprt::runtime {

class Line {
 public:
  enum class Patience { none, unlimited };

  explicit Line(int socket) : socket_(socket) {}

  [[nodiscard]] bool connected() const { return socket_ >= 0; }
  /// There is no room while mprun's own output is stalled.
  bool send(explain::Packet packet, Patience patience) const;
  [[nodiscard]] std::optional<explain::Packet> receive(
      std::chrono::milliseconds patience = {}) const;

 private:
  int socket_;
};

}  // namespace mprt::runtime
