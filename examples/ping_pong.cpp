// Latency and bandwidth between ranks 0 and 1:  mprun -n 2 ping_pong
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <mprt/mprt.hpp>
#include <stdexcept>
#include <vector>

namespace {

constexpr mprt::Tag ball{1};

/// The seconds that a message takes one way. Each rank adds one to its last byte, and checks it.
double one_way(const mprt::Comm& world, std::size_t size, int rounds) {
  const int partner = 1 - world.rank();
  std::vector<unsigned char> message(size);
  const auto start = std::chrono::steady_clock::now();
  for (int turn = 0; turn < 2 * rounds; ++turn) {
    if (turn % 2 == world.rank()) {
      ++message.back();
      world.send(message, partner, ball);
    } else {
      world.recv(message, partner, ball);
      if (message.back() != (turn + 1) % 256) throw std::runtime_error("wrong data arrived");
    }
  }
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  return elapsed.count() / (2 * rounds);
}

}  // namespace

int main() {
  mprt::Runtime runtime;
  const mprt::Comm world = runtime.world();
  if (world.size() < 2) runtime.abort(2, "ping_pong takes two ranks: run it with mprun -n 2.");
  if (world.rank() >= 2) return 0;

  if (world.rank() == 0) {
    std::printf("%10s %14s %16s\n", "bytes", "latency (us)", "bandwidth (GB/s)");
  }
  for (std::size_t size = 8; size <= 16 << 20; size *= 8) {
    const int rounds = static_cast<int>(std::clamp<std::size_t>((64 << 20) / size, 8, 2000));
    one_way(world, size, rounds / 4);  // Connects, and warms the caches.
    const double seconds = one_way(world, size, rounds);
    if (world.rank() == 0) {
      std::printf("%10zu %14.2f %16.2f\n", size, seconds * 1e6,
                  static_cast<double>(size) / seconds / 1e9);
    }
  }
}
