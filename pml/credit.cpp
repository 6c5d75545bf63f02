// Credit bounds the eager bytes that a receiver may have to hold for each sender.
//
//   sender                        receiver
//     | -- Eager ---------------> |  spends credit
//     | <- Credit --------------- |  once a quarter of the allowance has been received
//     | -- Offer (starved) -----> |  for want of credit
//     | <- Credit --------------- |  what is owed, and a larger allowance if there is room
#include <algorithm>

#include "base/error.hpp"
#include "pml/pml.hpp"

namespace mprt::pml {
namespace {

/// More would not speed up a stream, and would leave less for other peers.
constexpr std::uint64_t ample_allowance = 4 * MiB;

}  // namespace

// A rank that only sends never polls, and would not see the credit that has come back. It may lie
// behind other messages, and a BTL need not look at every lane in every poll.
void Pml::collect_credit(const Peer& from, std::uint64_t wanted) try {
  constexpr int most_polls = 10'000;
  constexpr int empty_polls = 8;
  for (int polls = 0, empty = 0; from.credit_ < wanted && polls < most_polls && empty < empty_polls;
       ++polls) {
    empty = router_.poll() ? 0 : empty + 1;
  }
} catch (const Error& error) {
  throw Error(ErrorCode::transport, error.what());  // Not this send's fault, and not survivable.
}

// An allowance is never taken back, so a quarter of the limit is kept for fetching.
void Pml::raise_allowance(Peer& peer) {
  const std::uint64_t more = std::max(peer.allowance_, 16 * KiB);
  if (peer.allowance_ < std::max(ample_allowance, 2 * peer.eager_limit_) &&
      spare_allowance_ >= more + settings_.unexpected_limit / 4) {
    spare_allowance_ -= more;
    peer.allowance_ += more;
    peer.owed_ += more;
    peer.tally_.received -= more;
  }
  if (peer.owed_ != 0) peer.return_credit();
}

void Peer::return_credit() {
  tally_.received += owed_;
  post(wire::Credit{.amount = std::exchange(owed_, 0)});
}

}  // namespace mprt::pml
