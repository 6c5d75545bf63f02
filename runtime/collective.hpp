// Runs a collective to its end. For the nonblocking forms, see coll/background.hpp.
#pragma once

#include "coll/collectives.hpp"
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

[[gnu::cold, gnu::noinline]] inline void wait_for_room(Call& call, const coll::Team& team) {
  call.wait_until([&] { return team.has_room(); });
}

/// The communicator's next collective.
[[gnu::always_inline]] inline void run(Call& call, Communicator& communicator, auto&& plan) {
  if (!communicator.team().has_room()) [[unlikely]] {
    wait_for_room(call, communicator.team());
  }
  coll::Operation operation(communicator.team());
  run(call, operation, plan);
}

}  // namespace mprt::runtime
