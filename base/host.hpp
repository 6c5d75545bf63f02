// What this process can learn of the machine that it runs on.
#pragma once

#include <string>
#include <vector>

namespace mprt {

std::string own_host_name();

/// CPU numbers, in order.
using Cpus = std::vector<unsigned>;
/// No kernel is built for more.
inline constexpr unsigned max_cpus = 8192;

/// Those that the calling thread may run on; all, if the kernel does not say.
Cpus allowed_cpus();

}  // namespace mprt
