// Two ranks exchange small messages while any system call is fatal and allocations are counted.
#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>
#include <ctime>
#include <mprt/mprt.hpp>
#include <thread>

#include "tests/core/filter.hpp"

namespace {

thread_local std::size_t allocations = 0;
thread_local bool clock_stopped = false;

/// Testing in place of waiting, since a wait that grows long yields the processor.
bool exchange(const mprt::Comm& world) {
  const int other = 1 - world.rank();
  bool right = true;
  for (int round = 0; round < 100; ++round) {
    std::array<int, 2> in{-1, -1};
    mprt::Request expected = world.irecv(in[0], other, mprt::Tag{0});
    world.send(round + 1, other, mprt::Tag{1});
    world.send(round, other, mprt::Tag{0});
    while (!expected.test()) continue;
    world.recv(in[1], other, mprt::Tag{1});  // This one was unexpected.
    right = right && in == std::array{round, round + 1};
  }
  return right;
}

}  // namespace

extern "C" void* __libc_malloc(std::size_t size);
extern "C" [[gnu::visibility("default")]] void* malloc(std::size_t size) noexcept {
  ++allocations;
  return __libc_malloc(size);
}

// A rank that polls in vain looks for mprun's questions four times a second, by the coarse clock.
// That is no cost of a message, and on a busy host it would fall due under the filter.
extern "C" [[gnu::visibility("default")]] int clock_gettime(clockid_t clock,
                                                            timespec* time) noexcept {
  static auto* const real =
      reinterpret_cast<decltype(clock_gettime)*>(::dlsym(RTLD_NEXT, "clock_gettime"));
  if (!clock_stopped || clock != CLOCK_MONOTONIC_COARSE) return real(clock, time);
  *time = {};
  return 0;
}

int main() {
  const mprt::Runtime runtime;
  const mprt::Comm world = runtime.world();
  bool sound = exchange(world) && !world.iprobe(mprt::any_source, mprt::Tag{2});
  std::this_thread::sleep_for(
      std::chrono::milliseconds(300 * world.rank()));  // As a busy host does.
  // A filter cannot be lifted, so it gets a thread of its own.
  std::thread([&] {
    clock_stopped = true;
    sound =
        sound && mprt::test::filter_calls({SYS_exit}, SECCOMP_RET_ALLOW, SECCOMP_RET_KILL_PROCESS);
    const std::size_t before = allocations;  // Not 0: the filter was built on the heap.
    sound = sound && before != 0 && exchange(world) && allocations == before;
    ::syscall(SYS_exit, 0);
  }).join();
  return sound ? 0 : 1;
}
