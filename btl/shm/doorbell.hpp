// A datagram socket with a random abstract name, which leaves nothing in any file system. It wakes
// a sleeping rank, and at start-up it carries the segment's descriptor.
#pragma once

#include "base/descriptor.hpp"
#include "base/random.hpp"

namespace mprt::btl::shm {

class Doorbell {
 public:
  Doorbell();

  [[nodiscard]] const Token& name() const { return name_; }
  [[nodiscard]] int descriptor() const { return socket_.get(); }

  void ring(const Token& other) const;
  void clear() const;

  /// Anyone on the host can list the names and send to them, so a file comes with a secret.
  void send_file(const Token& other, const Token& secret, const Descriptor& file) const;
  [[nodiscard]] Descriptor await_file(const Token& secret) const;

 private:
  Token name_ = Token::random();
  Descriptor socket_;
};

}  // namespace mprt::btl::shm
