#pragma once

#include "launcher/options.hpp"

namespace mprt::launcher {

/// Runs the job and exits with its status. Throws only if nothing has started.
[[noreturn]] void run_job(const Options& options);

}  // namespace mprt::launcher
