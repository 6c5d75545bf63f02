#include "coll/combining.hpp"

namespace mprt::coll {
namespace {

/// After the step of distance d, `partial` covers this rank and the 2d - 1 before it.
Task scan_by_doubling(Circle circle, Operands operands, Prefix prefix) {
  const bool exclusive = prefix == Prefix::exclusive;
  const Scratch theirs(circle.memory(), operands.size);
  const Scratch spare(circle.memory(), exclusive ? operands.size : 0);
  const Buffer partial = exclusive ? spare.whole() : operands.output();
  circle.copy(operands.input(), partial);
  for (int distance = 1; distance < circle.size(); distance *= 2) {
    const bool sends = circle.rank() + distance < circle.size();
    if (sends) circle.send(circle.rank() + distance, partial);
    if (circle.rank() < distance) continue;
    circle.receive(circle.rank() - distance, theirs.whole());
    co_await circle.all();
    if (sends || !exclusive) {
      operands.reducer(theirs.data(), partial.base, partial.base, operands.size);
    }
    if (exclusive && distance == 1) {
      circle.copy(theirs.whole(), operands.output());
    } else if (exclusive) {
      operands.reducer(theirs.data(), operands.out, operands.out, operands.size);
    }
  }
  co_await circle.all();
}

/// Segments flow from each rank to the next, so that each sends and receives the data once.
Task scan_along_a_chain(Circle circle, Operands operands, Prefix prefix) {
  const bool exclusive = prefix == Prefix::exclusive;
  const bool last = circle.rank() + 1 == circle.size();
  const std::uint64_t segment =
      operands.whole_items(std::min(circle.segment(), operands.size / unsigned_of(circle.size())));
  const Scratch before(circle.memory(), segment);
  const Scratch passing(circle.memory(), exclusive ? segment : 0);
  for (std::uint64_t index = 0; index * segment < operands.size; ++index) {
    const Buffer mine = segment_of(operands.input(), index, segment);
    if (circle.rank() == 0) {
      co_await circle.all();
      if (!last) circle.send(1, mine);
      if (!exclusive) circle.copy(mine, segment_of(operands.output(), index, segment));
      continue;
    }
    const Buffer result = segment_of(operands.output(), index, segment);
    std::byte* const through = exclusive ? passing.data() : result.base;
    circle.receive(circle.rank() - 1, before.part(0, mine.size));
    co_await circle.all();
    if (!last || !exclusive) operands.reducer(before.data(), mine.base, through, mine.size);
    if (!last) circle.send(circle.rank() + 1, through, mine.size);
    if (exclusive) circle.copy(before.part(0, mine.size), result);
  }
  co_await circle.all();
}

}  // namespace

Task scan_in(Circle circle, Operands operands, Prefix prefix) {
  return worth_cutting(circle, operands.size) ? scan_along_a_chain(circle, operands, prefix)
                                              : scan_by_doubling(circle, operands, prefix);
}

}  // namespace mprt::coll
