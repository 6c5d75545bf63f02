// Deals a job's ranks out to the hosts.
#pragma once

#include "launcher/options.hpp"

namespace mprt::launcher {

Plan make_plan(const Options& options);

}  // namespace mprt::launcher
