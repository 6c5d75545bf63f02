#pragma once

#include <climits>
#include <cstddef>
#include <cstdint>

namespace mprt {

/// Tells messages apart: any number from 0 to INT_MAX.
struct Tag {
  constexpr explicit Tag(int number) : value(number) {}
  constexpr operator int() const { return value; }

  int value;
};

// These lie far from any rank or tag, so that a miscomputed -1 is an error and not a wildcard.
inline constexpr int any_source = INT_MIN;
inline constexpr Tag any_tag{INT_MIN};
/// A send to it or a receive from it is done at once, and moves nothing.
inline constexpr int no_rank = INT_MIN + 1;

/// What a receive or a probe found. After a send, a cancellation or a receive from no_rank it is as
/// constructed, but for `cancelled`.
struct Status {
  int source = no_rank;
  Tag tag = any_tag;
  std::uint64_t bytes = 0;
  bool cancelled = false;
};

/// Where a call was made, for the report of a deadlock. Leave it to its default.
struct Site {
  constexpr explicit Site(const char* file_name = __builtin_FILE(),
                          std::uint32_t line_number = __builtin_LINE())
      : file(file_name), line(line_number) {}

  const char* file;
  std::uint32_t line;
};

}  // namespace mprt
