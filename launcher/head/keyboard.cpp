#include "launcher/head/keyboard.hpp"

#include <poll.h>
#include <unistd.h>

#include <thread>

#include "launcher/pipe.hpp"

namespace mprt::launcher {
namespace {

std::string next_piece() {
  for (;;) {
    pollfd input{.fd = STDIN_FILENO, .events = POLLIN};
    ::poll(&input, 1, -1);
    auto data = read_some(STDIN_FILENO);
    // With SIGTTIN blocked, a job in the background fails to read its terminal instead of stopping.
    // Nothing announces its return to the foreground.
    if (errno == EIO && ::isatty(STDIN_FILENO) != 0) {
      std::this_thread::sleep_for(std::chrono::milliseconds(200));
    } else if (data) {
      return std::move(*data);
    }
  }
}

}  // namespace

void Keyboard::request() {
  if (!std::exchange(started_, true)) std::thread([this] { run(); }).detach();
  const std::lock_guard lock(mutex_);
  wanted_ = true;
  requested_.notify_one();
}

void Keyboard::run() {
  for (bool more = true; more;) {
    std::unique_lock lock(mutex_);
    requested_.wait(lock, [&] { return std::exchange(wanted_, false); });
    lock.unlock();
    std::string piece = next_piece();
    more = !piece.empty();
    mailbox_.post([this, piece = std::move(piece)] { send_(piece); });
  }
}

}  // namespace mprt::launcher
