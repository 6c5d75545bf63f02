#include "launcher/head/keyboard.hpp"

#include <mprt/error.hpp>

#include "launcher/process.hpp"

namespace mprt::launcher {

void Keyboard::request() {
  if (watch_) return;
  try {
    watch_ = poller_.watch(STDIN_FILENO, EPOLLIN, [this](std::uint32_t) { read(); });
  } catch (const Error&) {
    read();  // epoll refuses the files that never block.
  }
}

void Keyboard::retry() {
  if (std::exchange(in_background_, false)) request();
}

void Keyboard::read() {
  auto data = read_some(STDIN_FILENO);
  // With SIGTTIN blocked, reading another job's terminal fails instead of stopping mprun.
  in_background_ = errno == EIO && ::isatty(STDIN_FILENO) != 0;
  if (!data) return;
  watch_.reset();
  if (!in_background_) send_(std::move(*data));
}

}  // namespace mprt::launcher
