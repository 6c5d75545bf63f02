// Keeps strangers away from the PMIx server's loopback port.
#pragma once

#include <string>

namespace mprt::launcher {

/// From now on, libpmix sees only connections whose first bytes hold `secret`. To be called before
/// it starts its threads.
void admit_only(const std::string& secret);

}  // namespace mprt::launcher
