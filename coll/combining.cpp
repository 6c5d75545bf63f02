#include "coll/combining.hpp"

#include <vector>

#include "coll/doubling.hpp"

namespace mprt::coll {
namespace {

/// Every member's operand, gathered on one rank. Each has a slot, which partial results overwrite.
struct Gathered {
  Circle circle;
  const Reducer& reducer;
  Blocks slots;
  const std::byte* own;  // Stands in for this rank's slot.

  /// Combines the leaves from `leaf` on, into `out` unless that is null. Gives the result's place.
  const std::byte* fold(int leaf, int leaves, std::byte* out) const {
    const Pairing pairing = Pairing::of(circle.size());
    const int low = pairing.first(leaf);
    const int high = pairing.first(leaf + leaves) - 1;
    if (low == high) return operand(low);
    const bool pair = high == low + 1;
    const std::byte* left = pair ? operand(low) : fold(leaf, leaves / 2, nullptr);
    const std::byte* right = pair ? operand(high) : fold(leaf + leaves / 2, leaves / 2, nullptr);
    if (out == nullptr) out = slots[high].base;
    reducer(left, right, out, slots.first.size);
    return out;
  }
  void fold_into(std::byte* out) const { fold(0, Pairing::of(circle.size()).leaves, out); }

  [[nodiscard]] const std::byte* operand(int member) const {
    return member == circle.rank() ? own : slots[member].base;
  }
};

constexpr int everybody = -1;

/// Two steps, however many ranks: all send to the hub, which combines and may answer.
Task reduce_at_hub(Circle circle, Operands operands, int root) {
  const int hub = std::max(root, 0);
  if (circle.rank() != hub) {
    // In place too: the answer comes only after the hub has read what was sent.
    circle.send(hub, operands.input());
    if (root == everybody) circle.receive(hub, operands.output());
    co_await circle.all();
    co_return;
  }
  const Scratch scratch(circle.memory(), times(circle.size(), operands.size));
  const Blocks slots = Blocks::packed(scratch.data(), operands.size);
  co_await collect(circle, slots, hub);
  Gathered{circle, operands.reducer, slots, operands.in}.fold_into(operands.out);
  if (root == everybody) co_await distribute(circle, {operands.output()}, hub);
}

/// Up the tree of the Pairing. A subtree's result is held by the root if that is in it, and
/// otherwise by its first rank.
Task reduce_up_the_tree(Circle circle, Operands operands, int root) {
  const Pairing pairing = Pairing::of(circle.size());
  const auto holder = [root](int begin, int end) {
    return begin <= root && root < end ? root : begin;
  };
  const Scratch theirs(circle.memory(), operands.size);
  const Scratch partial(circle.memory(), circle.rank() == root ? 0 : operands.size);
  std::byte* const sum = circle.rank() == root ? operands.out : partial.data();
  const std::byte* mine = operands.in;
  int begin = circle.rank();
  int end = begin + 1;
  for (int leaves = 1; leaves <= pairing.leaves; leaves *= 2) {
    const int leaf = pairing.leaf_of(circle.rank()) & -leaves;
    const int low = pairing.first(leaf);
    const int high = pairing.first(leaf + leaves);
    if (high - low == 1) continue;
    if (holder(low, high) != circle.rank()) {
      circle.send(holder(low, high), mine, operands.size);
      break;
    }
    const bool left = begin == low;
    circle.receive(left ? holder(end, high) : holder(low, begin), theirs.whole());
    co_await circle.all();
    operands.reducer(left ? mine : theirs.data(), left ? theirs.data() : mine, sum, operands.size);
    mine = sum;
    begin = low;
    end = high;
  }
  co_await circle.all();
}

Task swap_wholes(Circle circle, Doubling steps) {
  const Scratch theirs(circle.memory(), steps.size);
  do {
    steps.swap(theirs.data());
    co_await circle.all();
  } while (steps.combine(theirs.data()));
}

Task butterfly(Circle circle, const Operands& operands, int bit);

/// Rabenseifner's step: two leaves each take half of the data through the remaining steps, and then
/// swap results. The nearest ranks meet first, while there is most to swap.
Task swap_halves(Circle circle, Operands operands, int bit) {
  const Pairing pairing = Pairing::of(circle.size());
  const int leaf = pairing.leaf_of(circle.rank());
  const int partner = pairing.first(leaf ^ bit);
  const bool left = (leaf & bit) == 0;
  const std::uint64_t cut = operands.whole_items(operands.size / 2);
  const std::uint64_t kept = left ? cut : operands.size - cut;
  const std::byte* const mine = operands.in + (left ? 0 : cut);
  std::byte* const result = operands.out + (left ? 0 : cut);
  {
    const Scratch theirs(circle.memory(), kept);
    circle.send(partner, operands.in + (left ? cut : 0), operands.size - kept);
    circle.receive(partner, theirs.whole());
    co_await circle.all();
    operands.reducer(left ? mine : theirs.data(), left ? theirs.data() : mine, result, kept);
  }
  if (2 * bit < pairing.leaves) {
    const Operands half{result, result, kept, operands.reducer};
    co_await butterfly(circle, half, 2 * bit);
  }
  circle.send(partner, result, kept);
  circle.receive(partner, {operands.out + (left ? cut : 0), operands.size - kept});
  co_await circle.all();
}

Task butterfly(Circle circle, const Operands& operands, int bit) {
  if (operands.size >= circle.tuning().large) return swap_halves(circle, operands, bit);
  const Pairing pairing = Pairing::of(circle.size());
  return swap_wholes(circle, {circle, pairing, pairing.leaf_of(circle.rank()), bit, operands.in,
                              operands.out, operands.size, operands.reducer});
}

/// A rank that is half of a leaf: the lower acts for both.
Task butterfly_in_a_pair(Circle circle, Operands operands) {
  const int other = circle.rank() ^ 1;
  if (other < circle.rank()) {
    circle.send(other, operands.input());
    circle.receive(other, operands.output());
  } else {
    {
      const Scratch theirs(circle.memory(), operands.size);
      co_await receive_from(circle, other, theirs.whole());
      operands.reducer(operands.in, theirs.data(), operands.out, operands.size);
    }
    const Operands both = operands.with(operands.out, operands.out);
    co_await butterfly(circle, both, 1);
    circle.send(other, operands.output());
  }
  co_await circle.all();
}

/// Each member combines one piece of the data, and sends the result to `root`, to `everybody` or
/// to `nobody`; so each byte travels as little as it can. A round handles one segment of every
/// piece, while the operands of the next and the results of the last are on their way.
Task reduce_in_pieces(Circle circle, Operands operands, Blocks pieces, std::byte* own_result,
                      int root) {
  const int me = circle.rank();
  const std::uint64_t segment = operands.whole_items(std::min(
      circle.segment(),
      std::max(circle.tuning().working_set / times(circle.size(), 2), circle.tuning().piece)));
  std::uint64_t longest = 0;
  for (int member = 0; member < circle.size(); ++member) {
    longest = std::max(longest, pieces[member].size);
  }
  const std::uint64_t rounds = (longest + segment - 1) / segment;
  const std::uint64_t slot = std::min(segment, pieces[me].size);
  const Scratch scratch(circle.memory(), times(2 * circle.size(), slot));

  const auto part = [&](int member, std::uint64_t round) {
    return segment_of(pieces[member], round, segment);
  };
  const auto slots = [&](std::uint64_t round) {
    return Blocks{scratch.part(round % 2 * times(circle.size(), slot), part(me, round).size),
                  static_cast<std::int64_t>(slot)};
  };
  const auto swap_operands = [&](std::uint64_t round) {
    for (int step = 1; step < circle.size() && round < rounds; ++step) {
      circle.receive(circle.ahead(-step), slots(round)[circle.ahead(-step)]);
      circle.send(circle.ahead(step), part(circle.ahead(step), round));
    }
    return circle.mark();
  };

  Circle::Mark arrived = swap_operands(0);
  for (std::uint64_t round = 0; round < rounds; ++round) {
    const Circle::Mark current = std::exchange(arrived, swap_operands(round + 1));
    // In place too: a result comes only after its sender has read the operand that it replaces.
    for (int step = 1; step < circle.size() && (root == everybody || root == me); ++step) {
      const Buffer theirs = part(circle.ahead(-step), round);
      circle.receive(circle.ahead(-step),
                     {operands.out + (theirs.base - operands.in), theirs.size});
    }
    co_await circle.reach(current);

    const Buffer mine = part(me, round);
    const Buffer result{own_result + (mine.base - pieces[me].base), mine.size};
    Gathered{circle, operands.reducer, slots(round), mine.base}.fold_into(result.base);
    for (int step = 1; step < circle.size(); ++step) {
      if (root == everybody || root == circle.ahead(step)) circle.send(circle.ahead(step), result);
    }
  }
  co_await circle.all();
}

std::vector<Buffer> cut(const Operands& operands, int count, auto&& bound) {
  std::vector<Buffer> pieces(unsigned_of(count));
  for (int i = 0; i < count; ++i) {
    pieces[unsigned_of(i)] = Buffer::of({operands.in + bound(i), bound(i + 1) - bound(i)});
  }
  return pieces;
}

Task reduce_in_even_pieces(Circle circle, Operands operands, int root) {
  const std::uint64_t item = operands.reducer.item_size;
  const std::uint64_t share = (operands.size / item - 1) / unsigned_of(circle.size()) + 1;
  const std::vector<Buffer> pieces = cut(operands, circle.size(), [&](int member) {
    return std::min(times(member, share * item), operands.size);
  });
  const Buffer mine = pieces[unsigned_of(circle.rank())];
  const bool keeps = root == everybody || root == circle.rank();
  const Scratch passing(circle.memory(), keeps ? 0 : mine.size);
  std::byte* const result = keeps ? operands.out + (mine.base - operands.in) : passing.data();
  co_await reduce_in_pieces(circle, operands, Blocks::listed(pieces), result, root);
}

/// For a rank that takes part in an allreduce and wants only some of the result, or none.
Task allreduce_and_keep(Circle circle, Operands operands, std::uint64_t from, std::uint64_t size) {
  const Scratch result(circle.memory(), operands.size);
  co_await allreduce_in(circle, operands.with(operands.in, result.data()));
  copy_bytes(operands.out, result.data() + from, size);
}

Task allreduce_by_host(Circle circle, const Hosts& hosts, Operands operands) {
  const Circle near = circle.among(hosts.neighbours);
  co_await reduce_in(near, operands, 0);
  if (near.rank() == 0) {
    co_await allreduce_in(circle.among(hosts.leaders), operands.with(operands.out, operands.out));
  }
  co_await broadcast_in(near, operands.output(), 0);
}

Task reduce_by_host(Circle circle, const Hosts& hosts, Operands operands, int root) {
  const Circle near = circle.among(hosts.neighbours);
  const int host = hosts.host_of[static_cast<std::size_t>(root)];
  const int leader = hosts.leaders.rank_of(host);
  const bool relays = near.rank() == 0 && circle.rank() != root;
  const Scratch partial(circle.memory(), relays ? operands.size : 0);
  std::byte* const sum = relays ? partial.data() : operands.out;
  co_await reduce_in(near, operands.with(operands.in, sum), 0);
  if (near.rank() == 0) {
    co_await reduce_in(circle.among(hosts.leaders), operands.with(sum, sum), host);
  }
  if (leader != root && circle.rank() == leader) circle.send(root, sum, operands.size);
  if (leader != root && circle.rank() == root) circle.receive(leader, operands.output());
  co_await circle.all();
}

const Hosts* hosts_to_reduce_by(Circle circle, const Reducer& reducer) {
  const Hosts* hosts = hosts_of(circle);
  return hosts != nullptr && (hosts->consecutive || reducer.commutes) ? hosts : nullptr;
}

bool goes_in_pieces(Circle circle, std::uint64_t size) {
  return worth_cutting(circle, size) && circle.size() <= circle.tuning().many;
}

Task alone(Circle circle, const Operands& operands) {
  circle.copy(operands.input(), operands.output());
  return {};
}

}  // namespace

Task allreduce_in(Circle circle, Operands operands) {
  if (circle.size() == 1) return alone(circle, operands);
  if (const Hosts* hosts = hosts_to_reduce_by(circle, operands.reducer)) {
    return allreduce_by_host(circle, *hosts, operands);
  }
  if (operands.size < circle.tuning().large) {
    if (circle.crew().crowded) return reduce_at_hub(circle, operands, everybody);
  } else if (goes_in_pieces(circle, operands.size)) {
    return reduce_in_even_pieces(circle, operands, everybody);
  }
  if (circle.rank() < 2 * Pairing::of(circle.size()).pairs) {
    return butterfly_in_a_pair(circle, operands);
  }
  return butterfly(circle, operands, 1);
}

Task reduce_in(Circle circle, Operands operands, int root) {
  if (circle.size() == 1) return alone(circle, operands);
  if (const Hosts* hosts = hosts_to_reduce_by(circle, operands.reducer)) {
    return reduce_by_host(circle, *hosts, operands, root);
  }
  if (goes_in_pieces(circle, operands.size)) return reduce_in_even_pieces(circle, operands, root);
  if (worth_cutting(circle, operands.size)) {
    return circle.rank() == root ? allreduce_in(circle, operands)
                                 : allreduce_and_keep(circle, operands, 0, 0);
  }
  if (circle.crew().crowded && operands.size < circle.tuning().large) {
    return reduce_at_hub(circle, operands, root);
  }
  return reduce_up_the_tree(circle, operands, root);
}

Task reduce_scatter_in(Circle circle, Operands operands, std::span<const std::uint64_t> bounds) {
  const std::uint64_t from = bounds[unsigned_of(circle.rank())];
  if (circle.size() == 1 || !worth_cutting(circle, operands.size)) {
    co_await allreduce_and_keep(circle, operands, from,
                                bounds[unsigned_of(circle.rank() + 1)] - from);
    co_return;
  }
  const std::vector<Buffer> pieces =
      cut(operands, circle.size(), [&](int member) { return bounds[unsigned_of(member)]; });
  co_await reduce_in_pieces(circle, operands, Blocks::listed(pieces), operands.out, nobody);
}

}  // namespace mprt::coll
