// The head's end of one host: the process that leads there, and the channel to its daemon.
#pragma once

#include "launcher/channel.hpp"
#include "launcher/options.hpp"

namespace mprt::launcher {

class Link {
 public:
  struct Handlers {
    std::function<void(Message)> message;
    std::function<void(const std::string& text)> lost;
  };

  /// Starts the host's daemon. For this host that forks, so it must come before any thread, and
  /// before other links, whose descriptors the child would hold open.
  Link(Poller& poller, const Options& options, Launch launch, Handlers handlers);
  Link(Link&&) = delete;

  static bool is_local(const Options& options, const std::string& host);

  void send(Outlet::Data frame);
  void send(Message message) { send(Channel::frame(std::move(message))); }
  /// Passes on End, or hangs up if the daemon has not answered yet.
  void end(int signal);
  /// A daemon whose head hangs up kills its ranks at once.
  void hang_up();

  /// To be called once a second.
  void tick();
  /// To be called after SIGCHLD.
  void reap();
  [[nodiscard]] bool over() const {
    return state_ == State::over || (state_ == State::leaving && ended());
  }

 private:
  enum class State {
    open,
    broken,   // The channel or the process has ended too soon; waits for the other, to say why.
    leaving,  // All has been said; waits for the process.
    over,
  };

  [[nodiscard]] bool ended() const { return pid_ == 0 && channel_closed_; }
  void on_message(Message message);
  void read_complaints();
  void settle();
  void lose(const std::string& cause);
  void enter(State state);

  std::string host_;
  std::string shell_;  // Empty for this host.
  std::uint32_t timeout_;
  Handlers handlers_;
  State state_ = State::open;
  std::uint32_t ticks_in_state_ = 0;
  std::optional<std::uint32_t> ticks_since_end_;

  pid_t pid_ = 0;  // 0 once it has been reaped.
  int wait_status_ = 0;
  int socket_ = -1;  // The channel's.
  std::optional<Channel> channel_;
  bool channel_closed_ = false;
  Descriptor errors_;
  Poller::Watch errors_watch_;
  std::string complaints_;  // The end of its standard error, shown only if it is lost.
};

}  // namespace mprt::launcher
