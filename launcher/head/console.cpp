#include "launcher/head/console.hpp"

#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <thread>

namespace mprt::launcher {
namespace {

bool same_file(int one, int other) {
  struct stat first {};
  struct stat second {};
  return ::fstat(one, &first) == 0 && ::fstat(other, &second) == 0 &&
         first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

int write_all(int descriptor, std::string_view data) {
  while (!data.empty()) {
    const ssize_t size = ::write(descriptor, data.data(), data.size());
    if (size >= 0) {
      data.remove_prefix(static_cast<std::size_t>(size));
    } else if (errno == EAGAIN || errno == EINTR) {
      pollfd room{.fd = descriptor, .events = POLLOUT};
      ::poll(&room, 1, -1);
    } else {
      return errno;
    }
  }
  return 0;
}

}  // namespace

void Sink::write(std::string_view data) {
  if (!std::exchange(started_, true)) std::thread([this] { run(); }).detach();
  const std::lock_guard lock(mutex_);
  queue_ += data;
  backlog_ += data.size();
  filled_.notify_one();
}

std::size_t Sink::backlog() {
  const std::lock_guard lock(mutex_);
  return backlog_;
}

int Sink::error() {
  const std::lock_guard lock(mutex_);
  return error_;
}

void Sink::run() {
  for (int error = 0;;) {
    std::unique_lock lock(mutex_);
    filled_.wait(lock, [&] { return !queue_.empty(); });
    const std::string data = std::exchange(queue_, {});
    lock.unlock();
    if (error == 0) error = write_all(descriptor_, data);
    lock.lock();
    backlog_ -= data.size();
    error_ = error;
    progress_.signal();
  }
}

Console::Console(Poller& poller, bool tagged, std::size_t ranks)
    : progress_(poller),
      out_(STDOUT_FILENO, progress_, tagged, ranks),
      error_(STDERR_FILENO, progress_, tagged, ranks),
      one_file_(same_file(STDOUT_FILENO, STDERR_FILENO)) {}

void Console::add(const Output& output) {
  File& file = output.stream == Stream::out ? out_ : errors();
  file.lines.add({output.rank, output.stream}, output.data);
}

void Console::tick() {
  if (backlog() >= output_window) return;  // The rest of a line may be waiting for credit.
  out_.lines.tick();
  error_.lines.tick();
}

void Console::finish() {
  out_.lines.finish();
  error_.lines.finish();
}

}  // namespace mprt::launcher
