// Each rank passes a vector and a string to its right-hand neighbour.
#include <cstdio>
#include <mprt/mprt.hpp>
#include <string>
#include <vector>

int main() {
  mprt::Runtime runtime;  // Joins the job, and finalizes when it leaves scope.
  mprt::Comm world = runtime.world();
  const int right = (world.rank() + 1) % world.size();
  const int left = (world.rank() + world.size() - 1) % world.size();

  std::vector<double> out(1 << 20, world.rank());
  std::vector<double> in(out.size(), -1);
  mprt::Request receive = world.irecv(in, left, mprt::Tag{7});
  mprt::Request send = world.isend(out, right, mprt::Tag{7});
  mprt::wait_all(receive, send);

  // Any length: the buffer is allocated when the message matches.
  auto pending = world.irecv<std::string>(mprt::any_source, mprt::Tag{8});
  world.send(std::string("hello"), right, mprt::Tag{8});
  auto [text, status] = pending.wait();

  const bool right_values = in == std::vector<double>(in.size(), left);
  std::printf("rank %d: \"%s\" from rank %d, and %zu %s values\n", world.rank(), text.c_str(),
              status.source, in.size(), right_values ? "right" : "WRONG");
  return right_values ? 0 : 1;
}
