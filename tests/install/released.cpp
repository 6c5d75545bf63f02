// The C++ interface as released. This program must go on compiling and passing, on three ranks, as
// it is: add to it, and change nothing.
#include <functional>
#include <mprt/mpi.hpp>
#include <mprt/mprt.hpp>
#include <string>
#include <vector>

#define EXPECT(...) \
  if (!(__VA_ARGS__)) throw std::logic_error("not so: " #__VA_ARGS__)

namespace {

using Ints = std::vector<int>;
constexpr mprt::Tag tag{1};

void messages(const mprt::Comm& world) {
  const int me = world.rank(), right = (me + 1) % 3, left = (me + 2) % 3;
  int got = -1;
  const mprt::Status status = world.sendrecv(me, right, tag, got, mprt::any_source, mprt::any_tag);
  EXPECT(got == left && status.source == left && status.tag.value == 1 && status.bytes == 4);
  world.barrier();

  mprt::Request receive = world.irecv(got, left, tag);
  world.ssend(me + 10, right, tag);
  EXPECT(!receive.wait().cancelled && !receive.active() && receive.test() && got == left + 10);

  mprt::Request send = world.issend(std::string("text"), right, tag);
  EXPECT(world.probe(left, tag).bytes == 4 && world.iprobe(left, tag).has_value());
  EXPECT(world.recv<std::string>(left, tag).value == "text");
  EXPECT(mprt::wait_any(send, receive) == 0 && !mprt::test_any(send, receive));

  std::vector<int, mprt::Allocator<int>> grid{0, 1, 2, 3};
  mprt::Pending<Ints> pending = world.irecv<Ints>(left, tag);
  std::vector<mprt::Request> sends;
  sends.push_back(world.isend(mprt::strided(grid, 2, 1, 2), right, tag));
  mprt::wait_all(sends);
  const auto [column, column_status] = pending.wait();
  EXPECT(column == Ints{0, 2} && column_status.source == left && mprt::test_all(sends));

  receive = world.irecv(got, left, mprt::Tag{2});
  receive.cancel();
  mprt::wait_all(receive, send);
  EXPECT(receive.wait().cancelled && world.recv(got, mprt::no_rank, tag).source == mprt::no_rank);
}

void collectives(const mprt::Comm& world) {
  const int me = world.rank();
  const Ints ranks{0, 1, 2};
  const auto larger = [](int a, int b) { return a > b ? a : b; };
  int value = me;
  Ints all(3);
  world.broadcast(value, 1);
  EXPECT(value == 1);
  world.ibroadcast(value = me, 2).wait();
  EXPECT(value == 2);
  world.gather(me, all, 0);
  world.scatter(all, value, 0);
  EXPECT(value == me && world.gather(me, 0) == (me == 0 ? ranks : Ints{}));
  world.allgather(me, all);
  EXPECT(all == ranks && world.allgather(me) == ranks);
  world.alltoall(ranks, all);
  EXPECT(all == Ints(3, me));
  world.iallgather(me, all).wait();
  EXPECT(all == ranks);
  world.ialltoall(ranks, all).wait();
  EXPECT(all == Ints(3, me));

  world.allreduce(ranks, all, std::plus<>());
  EXPECT(all == Ints{0, 3, 6} && world.allreduce(me, larger) == 2);
  world.iallreduce(me, value, larger).wait();
  EXPECT(value == 2 && world.iallreduce(me, std::plus<>()).wait().value == 3);
  world.reduce(me, value, std::plus<>(), 0);
  EXPECT(world.reduce(me, larger, 0).has_value() == (me == 0) && (me != 0 || value == 3));
  world.scan(1, value, std::plus<>());
  EXPECT(value == me + 1 && world.scan(me, larger) == me);
  world.exscan(1, value, std::plus<>());
  EXPECT(world.exscan(1, std::plus<>()).value_or(0) == me && (me == 0 || value == me));
  world.ibarrier().wait();
}

void communicators(const mprt::Comm& world) {
  const mprt::Comm copy = world.dup();
  copy.set_name("copy");
  EXPECT(copy.name() == "copy" && world.split_by_host().size() == 3);
  EXPECT(world.split(0, -world.rank()).rank() == 2 - world.rank());
  MPI_Init(nullptr, nullptr);
  MPI_Comm handle = mprt::to_mpi(copy);
  EXPECT(mprt::from_mpi(handle).name() == "copy");
  MPI_Comm_free(&handle);
  MPI_Finalize();
}

mprt::ErrorCode failure_of_a_send_to(const mprt::Comm& world, int destination) {
  try {
    world.send(0, destination, tag);
  } catch (const mprt::Error& error) {
    return error.code();
  }
  return {};
}

}  // namespace

static_assert(int(mprt::ErrorCode::invalid_argument) == 1 && int(mprt::ErrorCode::system) == 13);
// Programs hold these by value, so their layout is part of the library's binary interface.
static_assert(sizeof(void*) != 8 || (sizeof(mprt::Status) == 24 && sizeof(mprt::Request) == 56 &&
                                     sizeof(mprt::Comm) == 24 && sizeof(mprt::Runtime) == 24));

int main() {
  mprt::Runtime runtime(mprt::Threads::multiple);
  const mprt::Comm world = runtime.world();
  if (world.size() != 3) runtime.abort(2, "this takes three ranks");
  EXPECT(runtime.self().size() == 1 && !runtime.host_name().empty());
  messages(world);
  collectives(world);
  communicators(world);
  EXPECT(failure_of_a_send_to(world, 3) == mprt::ErrorCode::invalid_rank);
  runtime.finalize();
}
