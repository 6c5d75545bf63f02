// A thread that has nothing to do, and what it is waiting for.
#pragma once

#include <unistd.h>

#include <cstdint>

#include "base/list.hpp"

namespace mprt::pml {
struct Envelope;
struct Request;
}  // namespace mprt::pml

namespace mprt::runtime {

class Call;

/// What ends a wait. With neither pointer, it may be any of the rank's requests.
struct Goal {
  const pml::Request* request = nullptr;
  const pml::Envelope* probe = nullptr;
  bool has_deadline = false;  // So it is never part of a deadlock.
};

struct Vigil : Link<> {
  Vigil(const Call& waiter, Goal awaited, std::uint64_t now)
      : call(waiter), goal(awaited), epoch(now) {
    thread_local const pid_t own = ::gettid();
    thread = own;
  }

  const Call& call;
  Goal goal;
  pid_t thread;
  std::uint64_t epoch;  // Idler's, when it last saw that its wait was not over.
};

}  // namespace mprt::runtime
