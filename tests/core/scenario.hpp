// Programs that check every byte they receive: `scenarios NAME [SIZE...]`. Each prints nothing and
// exits with 0, or names the failed check and ends the job.
#pragma once

#include <mprt/mprt.hpp>
#include <string>
#include <vector>

#include "tests/core/pattern.hpp"

namespace mprt::test {

using Blob = std::vector<std::byte>;

struct Scene {
  Runtime& runtime;
  Comm world;
  std::vector<std::string> arguments;

  [[nodiscard]] int rank() const { return world.rank(); }
  [[nodiscard]] int right() const { return (world.rank() + 1) % world.size(); }
  [[nodiscard]] int left() const { return (world.rank() + world.size() - 1) % world.size(); }
  /// The arguments as sizes, such as 64K. A-B stands for each size from A to B.
  [[nodiscard]] std::vector<std::size_t> sizes() const;
};

struct Scenario {
  Scenario(const char* name, void (*play)(Scene&),
           Threads threads = Threads::one_at_a_time) noexcept;
};

void check(bool held, Site site = Site());
Blob patterned(std::size_t size, std::uint64_t seed);

/// Checks that `action` throws an Error of this code, and gives its text.
std::string error_of(ErrorCode code, auto&& action, Site site = Site()) {
  try {
    action();
  } catch (const Error& error) {
    check(error.code() == code, site);
    return error.what();
  }
  check(false, site);
  return {};
}

inline bool mentions(const std::string& text, const std::string& part) {
  return text.find(part) != std::string::npos;
}

}  // namespace mprt::test
