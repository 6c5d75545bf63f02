// Two ranks exchange a message, and then do as the argument says until their network fails:
//   end     nothing more
//   talk    go on exchanging
//   listen  rank 0 waits for a message that rank 1 does not send
//   flood   rank 0 sends more than the sockets hold, and rank 1 does not read
#include <chrono>
#include <cstdio>
#include <mprt/mprt.hpp>
#include <string>
#include <thread>

int main(int argc, char** argv) {
  using namespace std::chrono_literals;
  mprt::Runtime runtime;
  const mprt::Comm world = runtime.world();
  const int partner = 1 - world.rank();
  const std::string mode = argc > 1 ? argv[1] : "end";
  const auto text_of = [](int rank) { return std::string(100'000, static_cast<char>('a' + rank)); };
  const auto exchange = [&] {
    const mprt::Request send = world.isend(text_of(world.rank()), partner, mprt::Tag{0});
    if (world.recv<std::string>(partner, mprt::Tag{0}).value != text_of(partner)) {
      runtime.abort(3, "wrong data arrived");
    }
  };

  exchange();
  if (world.rank() == 0) {
    std::puts("connected");
    std::fflush(stdout);
  }
  if (mode == "end") return 0;
  for (int round = 0; round < 10'000; ++round) {
    if (mode == "talk") exchange();
    if (mode == "listen" && world.rank() == 0) exchange();
    if (mode == "flood" && world.rank() == 0) {
      world.send(text_of(0), partner, mprt::Tag{0});
    } else {
      std::this_thread::sleep_for(10ms);
    }
  }
  runtime.abort(4, "the network never failed");
}
