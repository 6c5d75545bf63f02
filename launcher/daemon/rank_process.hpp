// One rank as its daemon sees it: a process, and the descriptors that lead to it.
#pragma once

#include "launcher/messages.hpp"
#include "launcher/outlet.hpp"
#include "launcher/pipe.hpp"
#include "launcher/process.hpp"

namespace mprt::launcher {

class RankProcess {
 public:
  /// Starts the rank. `request` lacks only descriptors. Its output is watched through `readers`,
  /// and sent as Output. If `terminal`, its standard output is one, so that stdio flushes lines.
  RankProcess(Rank rank, Spawn request, const Descriptor& input, bool terminal, Poller& readers,
              std::function<void(Output)> send);
  RankProcess(RankProcess&&) = delete;

  /// 0 once it has been reaped.
  [[nodiscard]] pid_t pid() const { return pid_; }
  void reaped() { pid_ = 0; }
  /// Reaches its whole process group, so also the program behind a wrapper.
  void signal(int number) const;
  /// Signals it to end, and from then on tells whether any process that got the signal is left.
  void end(int number);
  [[nodiscard]] bool dying() const { return ended_group_ != 0 && ::kill(-ended_group_, 0) == 0; }

  void send_packet(Poller& poller, std::string data);

  /// Whether a process may still write to its standard output or error.
  [[nodiscard]] bool output_open() const;
  /// Sends what can be read now, whatever the window, and closes the streams.
  void drain();

 private:
  struct Source {
    Descriptor descriptor;
    Poller::Watch watch;
  };

  Source& source(Stream stream) { return sources_[static_cast<std::size_t>(stream)]; }
  bool forward(Stream stream);
  void close(Stream stream);

  Rank rank_;
  pid_t pid_ = 0;
  pid_t ended_group_ = 0;
  Descriptor lifeline_;
  std::function<void(Output)> send_;
  std::array<Source, 3> sources_;
  std::optional<Outlet> packets_;
};

}  // namespace mprt::launcher
