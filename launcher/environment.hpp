// The environment of a process, as a list of NAME=value.
#pragma once

#include <string>
#include <vector>

namespace mprt::launcher {

std::vector<std::string> own_environment();

/// Removes from this process what an outer launcher left, which would lead ranks to its job.
void forget_outer_launcher();

/// Puts each NAME=value of `changes` into `environment`, in place of any of that name.
void override_variables(std::vector<std::string>& environment,
                        const std::vector<std::string>& changes);

}  // namespace mprt::launcher
