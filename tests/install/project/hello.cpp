#include <cstdio>
#include <mprt/mprt.hpp>

int main() {
  mprt::Runtime runtime;
  const mprt::Comm world = runtime.world();
  if (world.rank() != 0) {
    world.send(world.rank(), 0, mprt::Tag{0});
    return 0;
  }
  int sum = 0;
  for (int i = 1; i < world.size(); ++i) sum += world.recv<int>(i, mprt::Tag{0}).value;
  std::printf("mprt: the ranks add up to %d\n", sum);
}
