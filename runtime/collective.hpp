// Runs a collective to its end. For the nonblocking forms, see coll/background.hpp.
#pragma once

#include "coll/collectives.hpp"
#include "coll/doubling.hpp"
#include "runtime/call.hpp"

namespace mprt::runtime {

/// `plan(operation)` begins the collective and returns its coll::Task. The call waits on each
/// request itself, which is quicker than being notified.
[[gnu::always_inline]] inline void run(Call& call, coll::Operation& operation, auto&& plan) {
  const coll::Task task = plan(operation);
  while (const pml::Request* request = operation.awaited()) {
    call.wait(*request);
    operation.advance();
  }
  operation.check();
}

/// The communicator's next collective.
[[gnu::noinline]] void run_next(Call& call, coll::Team& team, const auto& plan) {
  call.wait_until([&] { return team.has_room(); });
  coll::Operation operation(team);
  run(call, operation, plan);
}

void run(Call& call, Communicator& communicator, const auto& plan) {
  run_next(call, communicator.team(), plan);
}

/// Small data needs no coroutine. The messages are the same as if it had one.
[[gnu::always_inline]] inline void run(Call& call, Communicator& communicator,
                                       const coll::ReductionToAll& plan) {
  alignas(std::max_align_t) std::array<std::byte, 512> theirs;
  coll::Team& team = communicator.team();
  const std::uint64_t size = plan.in.size;
  if (!team.only_doubles() || size > theirs.size() || !plan.in.contiguous() ||
      !plan.out.contiguous() || !team.idle()) [[unlikely]] {
    return run_next(call, team, coll::ReductionToAll(plan));
  }
  coll::Operation operation(team);
  const coll::Circle circle =
      operation.begin(plan.kind, coll::no_root, size, 0, plan.reducer->identity);
  coll::Doubling steps{circle,       {circle.size()}, circle.rank(), 1,
                       plan.in.base, plan.out.base,   size,          *plan.reducer};
  try {
    do {
      steps.swap(theirs.data());
      (void)circle.all();
      while (const pml::Request* request = operation.awaited()) {
        call.wait(*request);
        operation.collect();
      }
    } while (!operation.failed() && steps.combine(theirs.data()));
  } catch (...) {
    operation.end_job();
  }
  operation.check();
}

}  // namespace mprt::runtime
