// Starting and ending other processes.
#pragma once

#include <sys/types.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <optional>
#include <string>
#include <vector>

#include "base/host.hpp"

namespace mprt::launcher {

/// Lifts the soft limit on descriptors. What spawn() starts gets the old one back.
void raise_descriptor_limit();

struct Spawn {
  std::vector<std::string> arguments;
  std::vector<std::string> environment;  // Its PATH finds the program.
  std::array<int, 3> standard{};         // Become descriptors 0, 1 and 2.
  std::vector<int> inherited;            // Stay open under their own numbers.
  std::string directory;
  Cpus cpus;                    // Empty to leave it unbound.
  int orphan_signal = SIGKILL;  // What it gets when this process dies.
};

/// The path as the child will see it. A bare name is looked for in PATH and then in the child's
/// directory; and any relative name in this process's directory at last.
std::string find_program(const Spawn& request);

/// Starts a program in a process group of its own, with no terminal. Throws a Failure with the
/// shell's statuses: 127 if there is no such program, and 126 if it cannot run.
pid_t spawn(const Spawn& request);
/// Runs a program to its end, with a pipe as its standard output. Nothing if it fails.
std::optional<std::string> output_of(Spawn request, std::size_t enough);

/// Makes this process the parent of its descendants that lose theirs.
void adopt_orphans();
/// Kills and reaps every descendant. Complete only after adopt_orphans().
void kill_descendants();

/// "exited with status 3" or "was killed by signal 11 (Segmentation fault)".
std::string describe_exit(int wait_status);
/// The exit status, or 128 plus the signal.
int shell_status(int wait_status);

}  // namespace mprt::launcher
