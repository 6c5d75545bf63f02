#pragma once

#include <cstddef>
#include <cstdint>

namespace mprt {

/// A process's number in the whole job. A rank within a communicator is a plain int.
enum class Rank : std::int32_t {};

constexpr std::size_t index_of(Rank rank) { return static_cast<std::size_t>(rank); }
constexpr int number_of(Rank rank) { return static_cast<int>(rank); }

}  // namespace mprt
