// mprun's standard output and error.
#pragma once

#include <condition_variable>
#include <mutex>

#include "base/poller.hpp"
#include "launcher/head/lines.hpp"

namespace mprt::launcher {

/// Writes on a thread of its own: the file is shared with other processes, so it may not be made
/// non-blocking, and a slow reader may not keep the head from signals and daemons. The thread is
/// never joined, so a Sink lives until the process exits.
class Sink {
 public:
  Sink(int descriptor, const Wakeup& progress) : descriptor_(descriptor), progress_(progress) {}

  void write(std::string_view data);
  std::size_t backlog();
  /// The errno of a write that failed, or 0. All data is dropped from then on.
  int error();

 private:
  [[noreturn]] void run();

  int descriptor_;
  const Wakeup& progress_;
  bool started_ = false;
  std::mutex mutex_;
  std::condition_variable filled_;
  std::string queue_;
  std::size_t backlog_ = 0;
  int error_ = 0;
};

class Console {
 public:
  Console(Poller& poller, bool tagged, std::size_t ranks);

  void add(const Output& output);
  void announce(std::string_view text) { errors().lines.announce(text); }
  void tick();
  void finish();

  /// Bytes that the files have yet to take. The poller wakes when there are fewer.
  std::size_t backlog() { return out_.sink.backlog() + error_.sink.backlog(); }
  int error() { return std::max(out_.sink.error(), error_.sink.error()); }

 private:
  struct File {
    File(int descriptor, const Wakeup& progress, bool tagged, std::size_t ranks);
    Sink sink;
    Lines lines;
  };

  File& errors() { return one_file_ ? out_ : error_; }

  Wakeup progress_;
  File out_;
  File error_;
  bool one_file_;  // As on a terminal, or after 2>&1.
};

}  // namespace mprt::launcher
