#include "launcher/daemon/keeper.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <cstdio>
#include <optional>

#include "base/error.hpp"
#include "launcher/daemon/daemon.hpp"
#include "launcher/events.hpp"
#include "launcher/process.hpp"

namespace mprt::launcher {
namespace {

int outlive(pid_t daemon) {
  Poller poller;
  std::optional<int> status;
  const Signals signals(poller, {SIGCHLD}, [&](int) {
    int wait_status = 0;
    if (::waitpid(daemon, &wait_status, WNOHANG) != daemon) return;
    status = shell_status(wait_status);
    if (WIFSIGNALED(wait_status)) {
      std::fprintf(stderr, "the daemon %s\n", describe_exit(wait_status).c_str());
    }
  });
  // The daemon sees this too, unless it is stopped or stuck.
  const auto hangup = poller.watch(STDIN_FILENO, EPOLLRDHUP, [&](std::uint32_t) { status = 1; });
  ::raise(SIGCHLD);  // One that came before the watch was discarded.
  while (!status) poller.dispatch(Poller::forever);
  return *status;
}

}  // namespace

void keep_daemon() {
  // The head decides what signals mean, also when they are sent to all of a job's processes.
  sigset_t all{};
  ::sigfillset(&all);
  ::sigprocmask(SIG_SETMASK, &all, nullptr);
  std::signal(SIGCHLD, SIG_DFL);
  ::setsid();
  adopt_orphans();

  int status = 1;
  try {
    const pid_t keeper = ::getpid();
    const pid_t daemon = checked(::fork(), "start the daemon");
    if (daemon == 0) {
      ::prctl(PR_SET_PDEATHSIG, SIGTERM);
      if (::getppid() == keeper) run_daemon();
    } else {
      ::prctl(PR_SET_NAME, "mprt-keeper");  // So that it survives `killall -9 mprun`.
      status = outlive(daemon);
    }
  } catch (const std::exception& error) {
    std::fprintf(stderr, "mprun: %s\n", error.what());
  }
  kill_descendants();
  ::_exit(status);
}

}  // namespace mprt::launcher
