#include "launcher/daemon/daemon.hpp"

#include <fcntl.h>
#include <sys/wait.h>

#include <algorithm>

#include "base/error.hpp"
#include "launcher/channel.hpp"
#include "launcher/daemon/rank_process.hpp"
#include "launcher/daemon/server.hpp"
#include "launcher/environment.hpp"
#include "launcher/failure.hpp"

namespace mprt::launcher {
namespace {

using namespace std::chrono_literals;

/// From the signal that ends a job to SIGKILL.
constexpr auto grace = 3s;
/// How long what the ranks left running may go on writing, as `app | tee log &` does.
constexpr auto linger = 1s;
/// PMIx_Finalize gives up on a starved server, which then needs a moment to read that it was
/// called.
constexpr auto doubt = 250ms;

Descriptor open_null() {
  return Descriptor(checked(::open("/dev/null", O_RDONLY | O_CLOEXEC), "open /dev/null"));
}

/// libpmix stops listening for good if it runs out, and the ranks would wait for it.
void check_descriptor_limit(std::size_t ranks) {
  const auto needed = static_cast<long>(6 * ranks + 32);
  if (const long limit = ::sysconf(_SC_OPEN_MAX); limit < needed) {
    fail(ErrorCode::system, "{} ranks need {} descriptors, and the limit is {}. Raise `ulimit -n`.",
         ranks, needed, limit);
  }
}

class Daemon {
 public:
  [[noreturn]] void run() {
    tick_.every(1s);
    while (!done_ || !channel_.flushed()) {
      try {
        step();
      } catch (const std::exception& error) {
        give_up(status_of(error), error.what());
      }
    }
    ::_exit(0);
  }

 private:
  /// Ranks start one in a step, so that the head is heard meanwhile.
  void step() {
    poller_.dispatch(waiting_.empty() ? Poller::forever : 0ms);
    mailbox_.run();
    if (!waiting_.empty()) return start_next_rank();
    if (done_ || (!server_ && !ending_) || running_ > 0) return;
    const auto awaited = [&](const auto& entry) {
      return ending_ ? entry.second.dying() : entry.second.output_open();
    };
    if (std::none_of(ranks_.begin(), ranks_.end(), awaited)) {
      finish();
    } else if (!ending_ && !std::exchange(lingering_, true)) {
      deadline_.after(linger);
    }
  }

  void on(const Hello& hello) {
    channel_.send_raw(hello.greeting());
    greeted_ = true;
    if (hello.version == protocol_version) return;
    std::fputs("mprun " MPRT_VERSION " is installed here. Use one version on all hosts.\n", stderr);
    abandon();
  }

  void on(Launch launch) {
    if (server_ || ending_ || done_) return;
    launch_ = std::move(launch);
    if (!launch_.directory.empty()) enter(launch_.directory);
    forget_outer_launcher();
    environment_ = own_environment();

    const std::vector<Rank> local = launch_.plan.ranks_on(launch_.host);
    check_descriptor_limit(local.size());
    const Bindings bindings = bind_on_this_host(launch_.plan.binding, local.size());
    server_.emplace(launch_, bindings.oversubscribed, mailbox_,
                    [this](Message message) { channel_.send(std::move(message)); });
    // All calls that wait for libpmix come before the first rank, whose death could hang them.
    for (std::size_t i = 0; i < local.size(); ++i) {
      waiting_.push_back({local[i], bindings.cpus[i], server_->environment_for(local[i])});
    }
  }

  void on(Input input) {
    if (input.data.empty()) input_.reset();
    if (input_) input_->write(std::move(input.data));
  }

  void on(const Credit& credit) {
    unanswered_ -= std::min<std::size_t>(unanswered_, credit.bytes);
    watch_output();
  }

  void on(Packet packet) {
    const auto found = ranks_.find(packet.rank);
    if (found != ranks_.end()) found->second.send_packet(poller_, std::move(packet.data));
  }

  void on(Fence fence) {
    if (server_) server_->complete_fence(std::move(fence.data));
  }

  void on(const Signal& signal) {
    suspended_ = signal.number == SIGSTOP;
    for (const auto& [rank, process] : ranks_) process.signal(signal.number);
  }

  void on(const End& end) {
    waiting_.clear();
    if (end.signal == SIGKILL) return finish();
    for (auto& [rank, process] : ranks_) process.end(end.signal);
    if (!std::exchange(ending_, true)) deadline_.after(grace);
  }

  void on(const Heartbeat& /*heartbeat*/) {}
  void on(const auto& /*other*/) { abandon(); }

  static void enter(const std::string& directory) {
    if (::chdir(directory.c_str()) != 0) {
      fail(ErrorCode::launch, "cannot enter {}: {}. Create it there, or give an absolute --wdir.",
           quote(directory), errno_text());
    }
    ::setenv("PWD", directory.c_str(), 1);
  }

  void start_next_rank() {
    const Waiting next = std::move(waiting_.front());
    waiting_.pop_front();
    const Plan& plan = launch_.plan;
    const Program& program = plan.programs[plan.ranks[index_of(next.rank)].program];
    Spawn request{program.arguments, environment_};
    request.directory = program.directory;
    request.cpus = next.cpus;
    override_variables(request.environment, program.environment);
    override_variables(request.environment, next.variables);

    Pipe input = next.rank == Rank{0} ? make_pipe() : Pipe{open_null()};
    ranks_.try_emplace(next.rank, next.rank, std::move(request), input.read, launch_.terminal,
                       readers_, [this](Output output) { send_output(std::move(output)); });
    ++running_;
    if (!input.write) return;
    input_.emplace(poller_, std::move(input.write), [this] { channel_.send(InputTaken{}); });
    channel_.send(InputTaken{});
  }

  void send_output(Output output) {
    unanswered_ += output.data.size();
    channel_.send(std::move(output));
  }

  /// While the window is full the pipes fill too, and ranks block as on any slow reader.
  void watch_output() {
    if (unanswered_ >= output_window) return reading_.reset();
    if (reading_) return;
    reading_ = poller_.watch(readers_.descriptor(), EPOLLIN, [this](std::uint32_t) {
      readers_.dispatch();
      watch_output();
    });
  }

  void reap() {
    int status = 0;
    while (const pid_t pid = std::max(::waitpid(-1, &status, WNOHANG), 0)) {
      mailbox_.run();  // What the rank told the server before it exited.
      for (auto& [rank, process] : ranks_) {
        if (process.pid() != pid) continue;
        process.reaped();
        if (status == 0 && server_->unfinalized(rank)) {
          if (doubtful_.empty()) doubt_.after(doubt);
          doubtful_.push_back(rank);
        } else {
          report_exit(rank, status);
        }
      }
    }
  }

  void report_exit(Rank rank, int wait_status) {
    --running_;
    channel_.send(Exited{rank, wait_status, server_->unfinalized(rank)});
  }

  void end_doubt() {
    mailbox_.run();
    for (const Rank rank : std::exchange(doubtful_, {})) report_exit(rank, 0);
  }

  void on_signal(int signal) {
    if (signal == SIGCHLD) return reap();
    if (signal == SIGTERM) give_up(128 + SIGTERM, "mprun's daemon was terminated.");
  }

  void on_tick() {
    if (launch_.host_timeout == 0 || suspended_) return;
    channel_.send(Heartbeat{});
    if (channel_.count_silence() >= launch_.host_timeout) abandon();
  }

  void on_deadline() {
    if (done_) return;
    if (!ending_ && !reading_) return deadline_.after(linger);
    for (const auto& [rank, process] : ranks_) {
      if (ending_ || !process.output_open()) continue;
      send_output(
          {rank, Stream::error,
           fmt::format("mprun: killing what rank {} left running. Have it wait for its children.\n",
                       number_of(rank))});
      break;
    }
    finish();
  }

  void give_up(int status, const std::string& text) {
    if (!greeted_) {
      // The head skips all that comes before the greeting, and would take Done for success.
      std::fprintf(stderr, "%s\n", text.c_str());
      abandon();
    }
    channel_.send(Failed{status, text});
    on(End{SIGTERM});
  }

  void finish() {
    if (std::exchange(done_, true)) return;
    kill_descendants();
    for (auto& [rank, process] : ranks_) {
      process.reaped();
      process.drain();
    }
    channel_.send(Done{});
  }

  /// Without a head there is nobody to tell, and nothing to wait for.
  [[noreturn]] static void abandon() {
    kill_descendants();
    ::_exit(1);
  }

  struct Waiting {
    Rank rank;
    Cpus cpus;
    std::vector<std::string> variables;
  };

  Poller poller_;
  Poller readers_;  // All output of ranks, as one descriptor of poller_.
  Signals signals_{poller_,
                   {SIGCHLD, SIGTERM, SIGINT, SIGQUIT, SIGPIPE, SIGUSR1, SIGUSR2},
                   [this](int signal) { on_signal(signal); }};
  Timer tick_{poller_, [this] { on_tick(); }};
  Timer deadline_{poller_, [this] { on_deadline(); }};
  Timer doubt_{poller_, [this] { end_doubt(); }};
  Mailbox mailbox_{poller_};
  Channel channel_{poller_,
                   Descriptor(STDIN_FILENO),
                   Descriptor(STDOUT_FILENO),
                   "",
                   {[this](Message message) {
                      std::visit([this](auto& each) { on(std::move(each)); }, message);
                      watch_output();
                    },
                    [](const std::string& /*error*/) { abandon(); }}};

  Launch launch_;
  std::vector<std::string> environment_;
  std::optional<Server> server_;
  std::deque<Waiting> waiting_;
  std::map<Rank, RankProcess> ranks_;
  std::size_t running_ = 0;
  std::vector<Rank> doubtful_;  // Have exited with 0, and seem not to have finalized.
  std::optional<Outlet> input_;
  Poller::Watch reading_;
  std::size_t unanswered_ = 0;
  bool suspended_ = false;  // The head has stopped itself, and will be silent.
  bool greeted_ = false;
  bool lingering_ = false;
  bool ending_ = false;
  bool done_ = false;
};

}  // namespace

void run_daemon() {
  adopt_orphans();
  raise_descriptor_limit();
  Daemon().run();
}

}  // namespace mprt::launcher
