// Two ranks exchange small messages while any system call is fatal and allocations are counted.
#include <unistd.h>

#include <cstdlib>
#include <mprt/mprt.hpp>
#include <thread>

#include "tests/core/filter.hpp"

namespace {

thread_local std::size_t allocations = 0;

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

int main() {
  const mprt::Runtime runtime;
  const mprt::Comm world = runtime.world();
  bool sound = exchange(world);
  // A filter cannot be lifted, so it gets a thread of its own.
  std::thread([&] {
    sound =
        sound && mprt::test::filter_calls({SYS_exit}, SECCOMP_RET_ALLOW, SECCOMP_RET_KILL_PROCESS);
    const std::size_t before = allocations;  // Not 0: the filter was built on the heap.
    sound = sound && before != 0 && exchange(world) && allocations == before;
    ::syscall(SYS_exit, 0);
  }).join();
  return sound ? 0 : 1;
}
