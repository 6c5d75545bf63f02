#pragma once

namespace mprt::launcher {

/// Runs one host's part of a job, for a head at the other end of standard input and output.
[[noreturn]] void run_daemon();

}  // namespace mprt::launcher
