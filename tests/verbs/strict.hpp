// The strict verbs layer, for tests only. It stands between mprt and Soft-RoCE, and
//  - aborts on what an HCA would reject and Soft-RoCE lets pass,
//  - lets a device pose as another,
//  - fails a chosen call, and
//  - keeps a ledger of what was done.
//
// Link it ahead of libibverbs and set rules(), or preload it and set these:
//   STRICT_POSE=rxe0=iwarp,rxe1=broken   STRICT_FAIL=ibv_reg_mr:3
//   STRICT_RANK=1 (others get no pose or failure)   STRICT_LEDGER=folder (a file for each rank)
#pragma once

#include <cstdint>
#include <map>
#include <string>

#define STRICT_API __attribute__((visibility("default")))

namespace strict {

struct Rules {
  /// By device, any of these, joined by '+':
  ///   connectx   InfiniBand with LIDs and no IP address; max_msg_sz is 1 GiB
  ///   iwarp      no shared receive queue, datagrams or RNR retries; 48 bytes inline
  ///   limit:N    max_msg_sz is N          inline:N   at most N bytes inline
  ///   broken     it cannot be opened      down       its link is down
  ///   far        it is near no CPU        slow       its link is slow, and the others' are fast
  ///   mute       nothing that it sends on a connection arrives, not even an acknowledgement
  /// A context keeps the pose that it was opened with.
  std::map<std::string, std::string> poses;

  /// A verb, "completion" (which then has an error status) or "device" (whose Nth send is followed
  /// by a fatal event).
  std::string failing;
  std::uint64_t failing_call = 0;  // From 1.
};

/// Calls by the name of the verb, and:
///   "live objects", "longest rdma", "longest send", "sends", "sends inline", "sends signalled",
///   "bytes read on DEVICE", "bytes written on DEVICE", "registered bytes", "most registered
///   bytes", "registered bytes with flags N", "injected failures".
using Ledger = std::map<std::string, std::uint64_t>;

STRICT_API Rules& rules();
STRICT_API Ledger ledger();
/// Clears the rules, and all of the ledger that does not describe live objects.
STRICT_API void reset();

}  // namespace strict
