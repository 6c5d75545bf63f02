// A program with a bug, to show what mprun says of it: rank 1 sends with the wrong tag.
#include <mprt/mprt.hpp>

int main() {
  mprt::Runtime runtime;
  const mprt::Comm world = runtime.world();
  double value = 1;
  if (world.rank() == 0) {
    world.recv(value, 1, mprt::Tag{7});
    world.send(value, 1, mprt::Tag{7});
  } else if (world.rank() == 1) {
    world.send(value, 0, mprt::Tag{8});
    world.recv(value, 0, mprt::Tag{7});
  }
}
