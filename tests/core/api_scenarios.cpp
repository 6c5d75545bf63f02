// Scenarios for the C++ interface itself.
#include <list>
#include <numeric>

#include "tests/core/scenario.hpp"

namespace mprt::test {
namespace {

template <class B>
concept Sends = requires(Comm comm) {
  comm.isend(std::declval<B>(), 0, Tag{0});
};
template <class B>
concept Receives = requires(Comm comm) {
  comm.irecv(std::declval<B>(), 0, Tag{0});
};

static_assert(Sends<int&> && Sends<int> && Sends<std::vector<int>> && Sends<const std::string&>);
static_assert(Sends<std::span<const int>> && Sends<int (&)[3]> && Sends<std::array<double, 2>&>);
static_assert(!Sends<int*> && !Sends<int*&> && !Sends<std::vector<int*>&> && !Sends<const char*>);
static_assert(!Sends<std::vector<bool>&> && !Sends<std::list<int>&> && !Sends<std::nullptr_t>);
static_assert(!Sends<std::vector<std::string>&> && !Sends<std::vector<std::string_view>&>);
static_assert(!Sends<std::array<int*, 2>&> && !Sends<std::span<int*>>);
static_assert(Receives<int&> && Receives<std::span<int>> && Receives<Strided<int>>);
static_assert(!Receives<std::vector<int>> && !Receives<int> && !Receives<const std::vector<int>&>);
static_assert(!Receives<std::span<const int>> && !Receives<Strided<const int>>);
static_assert(!std::is_copy_constructible_v<Request> && !std::is_convertible_v<int, Tag>);

const Scenario requests("requests", [](Scene& scene) {
  const Comm& world = scene.world;
  std::array<int, 3> in{};
  std::vector<Request> all;
  for (const int tag : {0, 1, 2}) {
    all.push_back(world.irecv(in.at(static_cast<std::size_t>(tag)), scene.left(), Tag{tag}));
  }
  check(!all[0].test() && !test_all(all) && !test_any(all[0], all[1]));
  world.barrier();
  world.send(11, scene.right(), Tag{1});
  check(wait_any(all) == 1 && in[1] == 11 && !all[1].active() && all[1].wait().tag == Tag{1});

  all[0].cancel();
  check(all[0].wait().cancelled);
  world.barrier();
  Request send = world.isend(22, scene.right(), Tag{2});
  while (!test_all(all[2], send)) continue;
  check(in == std::array{0, 11, 22} && !wait_any(all));

  // A receive that is destroyed takes no later message.
  static_cast<void>(world.irecv(in[0], scene.left(), Tag{3}));
  world.barrier();
  const Status status = world.sendrecv(33, scene.right(), Tag{3}, in[1], scene.left(), Tag{3});
  check(in[0] == 0 && in[1] == 33 && status.source == scene.left() && status.bytes == sizeof(int));

  Request synchronous = world.issend(44, scene.right(), Tag{4});
  check(world.probe(any_source, Tag{4}).bytes == sizeof(int) && !world.iprobe(any_source, Tag{5}));
  check(!synchronous.test());
  world.barrier();
  check(world.recv<int>(any_source, Tag{4}).value == 44);

  Request withdrawn = world.issend(55, scene.right(), Tag{6});
  withdrawn.cancel();
  check(withdrawn.wait().cancelled);

  // Each failure stays with its request.
  std::array<char, 2> small{};
  std::array failing{world.irecv(small[0], scene.left(), Tag{7}),
                     world.irecv(small[1], scene.left(), Tag{7})};
  for (const int value : {1, 2}) world.send(value, scene.right(), Tag{7});
  error_of(ErrorCode::truncated, [&] { wait_all(failing); });
  for (Request& each : failing) error_of(ErrorCode::truncated, [&] { each.wait(); });

  world.send(1, no_rank, Tag{0});
  check(world.recv(in, no_rank, Tag{0}).source == no_rank && in[0] == 0);
});

const Scenario any_length("any_length", [](Scene& scene) {
  const Comm& world = scene.world;
  // It keeps its place among ordinary receives.
  auto first = world.irecv<std::vector<double>>(scene.left(), any_tag);
  double second = 0;
  Request plain = world.irecv(second, scene.left(), any_tag);
  auto third = world.irecv<std::string>(scene.left(), any_tag);
  Request large = world.isend(std::vector<double>(300'000, 1.5), scene.right(), Tag{1});
  world.send(2.5, scene.right(), Tag{2});
  world.send(std::string(), scene.right(), Tag{3});
  wait_all(first, plain, third, large);
  check(first.wait().value == std::vector<double>(300'000, 1.5) && second == 2.5);
  check(third.wait().status.tag == Tag{3});

  auto never = world.irecv<std::string>(any_source, Tag{9});
  never.cancel();
  check(never.wait().status.cancelled);

  world.send(std::string("seven b"), scene.right(), Tag{4});
  check(mentions(error_of(ErrorCode::invalid_buffer,
                          [&] { return world.recv<std::vector<int>>(scene.left(), Tag{4}); }),
                 "7 bytes"));
});

const Scenario columns("columns", [](Scene& scene) {
  for (const std::size_t rows : {0U, 1U, 5U, 100'000U}) {
    std::vector<int> out(rows * 5 + 1);
    std::vector<int> in(rows * 3, -1);
    std::iota(out.begin(), out.end(), 0);
    scene.world.sendrecv(strided(std::span(out).subspan(1), rows, 2, 5), scene.right(), Tag{0},
                         strided(in, rows, 2, 3), scene.left(), Tag{0});
    for (std::size_t i = 0; i < in.size(); ++i) {
      check(in[i] == (i % 3 == 2 ? -1 : static_cast<int>(i / 3 * 5 + i % 3 + 1)));
    }
  }
});

const Scenario bad_input("bad_input", [](Scene& scene) {
  using enum ErrorCode;
  const Comm& world = scene.world;
  int value = 0;
  std::array<int, 9> nine{};
  const std::string text = error_of(invalid_rank, [&] { world.send(value, 77, Tag{0}); });
  check(mentions(text, "is 77") && mentions(text, "rank " + std::to_string(scene.rank()) + " on "));
  check(mentions(error_of(invalid_rank, [&] { world.recv(value, -1, Tag{0}); }), "is -1"));
  check(mentions(error_of(invalid_rank, [&] { world.send(1, any_source, Tag{0}); }), "any_source"));
  check(mentions(error_of(invalid_tag, [&] { world.recv(value, 0, Tag{-2}); }), "is -2"));
  check(mentions(error_of(invalid_tag, [&] { world.send(value, 0, any_tag); }), "any_tag"));
  const std::span<int> null(static_cast<int*>(nullptr), 3);
  check(mentions(error_of(invalid_buffer, [&] { world.send(null, 0, Tag{0}); }), "12 bytes"));
  error_of(invalid_buffer, [&] { world.sendrecv(1, 0, Tag{0}, null, 0, Tag{0}); });
  check(mentions(error_of(invalid_buffer, [&] { strided(nine, 3, 2, 4); }), "range of 9"));
  check(mentions(error_of(invalid_buffer, [&] { strided(nine, 2, 2, 1); }), "overlap"));

  Request late = world.irecv(value, 0, Tag{0});
  scene.runtime.finalize();
  check(mentions(error_of(finalized, [&] { world.send(value, 0, Tag{0}); }), "send"));
  error_of(finalized, [&] { late.wait(); });
  error_of(finalized, [] { const Runtime again; });
});

// Rank 1 throws, past a send that nobody matches if there is an argument. The others wait for it.
const Scenario unwinding("unwinding", [](Scene& scene) {
  int value = 0;
  if (scene.rank() != 1) scene.world.recv(value, 1, Tag{0});
  const Request send = scene.arguments.empty() ? Request() : scene.world.issend(value, 0, Tag{1});
  scene.world.send(value, 123, Tag{0});
});

}  // namespace
}  // namespace mprt::test
