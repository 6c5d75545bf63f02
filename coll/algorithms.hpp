// The parts of which collectives are made, here and in the construction of communicators. They run
// within a collective that has begun, on any crew.
#pragma once

#include <algorithm>

#include "coll/collectives.hpp"

namespace mprt::coll {

/// Chooses an algorithm, and works host by host if the circle is the whole of such a team.
Task broadcast_in(Circle circle, Buffer data, int root);
/// This rank's block is in place already.
Task allgather_in(Circle circle, Blocks all);
/// The root's side of a direct gather or scatter: it has a message for every member but `except`.
Task collect(Circle circle, Blocks all, int except);
Task distribute(Circle circle, Blocks all, int except);
/// Their other side.
Task send_to(Circle circle, int to, Buffer data);
Task receive_from(Circle circle, int from, Buffer into);
/// The first members of an intercommunicator's two groups swap, and each tells its own group.
Task swap_groups(Circle local, Buffer out, Buffer in);

/// The variant (Operation::begin) for data that may be cut up: a part's size says too little about
/// the whole. It is never 0, which is that of small data.
constexpr std::uint32_t variant_for_size(std::uint64_t size) {
  return static_cast<std::uint32_t>(size % 1021 + 1);
}
inline std::uint32_t variant_if_large(const Operation& operation, std::uint64_t size) {
  return size >= operation.tuning().large ? variant_for_size(size) : 0;
}

/// The root as a rank of its own group, which is how both groups of an intercommunicator label it.
inline int label_root(const Operation& operation, int root) {
  return root == this_root ? operation.everyone().rank : std::max(root, no_root);
}

/// The hosts, if the circle should work host by host.
inline const Hosts* hosts_of(Circle circle) {
  return &circle.crew() == &circle.operation().everyone() ? circle.operation().hosts() : nullptr;
}

constexpr std::uint64_t unsigned_of(int count) { return static_cast<std::uint64_t>(count); }
/// The bytes of so many blocks.
constexpr std::uint64_t times(int count, std::uint64_t size) { return unsigned_of(count) * size; }

/// Segment `index` of contiguous data; empty past the end.
inline Buffer segment_of(const Buffer& data, std::uint64_t index, std::uint64_t segment) {
  const std::uint64_t offset = std::min(index * segment, data.size);
  return {data.base + offset, std::min(segment, data.size - offset)};
}

}  // namespace mprt::coll
