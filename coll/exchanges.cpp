// Allgather, alltoall and the neighbourhood collectives.
#include "coll/algorithms.hpp"

namespace mprt::coll {
namespace {

/// At step k each rank sends k places on and receives from k places back, with a bounded number of
/// steps in flight. Between two groups, the smaller pretends to be as large as the other.
Task exchange_directly(Circle circle, Blocks out, Blocks in, bool skip_empty) {
  const bool across = &circle.crew() == &circle.operation().remote();
  const int steps = std::max(circle.size(), across ? circle.operation().everyone().size : 0);
  const int window = circle.crew().crowded ? steps : circle.tuning().many;
  Circle::Mark previous = circle.mark();
  for (int step = across ? 0 : 1; step < steps; ++step) {
    const int to = (circle.rank() + step) % steps;
    const int from = (circle.rank() - step + steps) % steps;
    if (to < circle.size() && !(skip_empty && out[to].size == 0)) circle.send(to, out[to]);
    if (from < circle.size() && !(skip_empty && in[from].size == 0)) circle.receive(from, in[from]);
    if ((step + 1) % window == 0) co_await circle.reach(std::exchange(previous, circle.mark()));
  }
  if (!across) circle.copy(out[circle.rank()], in[circle.rank()]);
  co_await circle.all();
}

/// The bytes of `count` blocks, from this rank's on.
std::uint64_t size_from_here(Circle circle, const Blocks& all, int count) {
  if (all.list == nullptr) return times(count, all.first.size);
  std::uint64_t size = 0;
  for (int place = 0; place < count; ++place) size += all[circle.ahead(place)].size;
  return size;
}

/// Bruck's allgather: each step doubles the run of blocks, from its own on, that a rank holds.
Task allgather_by_doubling(Circle circle, Blocks all) {
  const Scratch blocks(circle.memory(), size_from_here(circle, all, circle.size()));
  std::uint64_t held = all[circle.rank()].size;
  circle.copy(all[circle.rank()], blocks.part(0, held));
  for (int distance = 1; distance < circle.size(); distance *= 2) {
    const int count = std::min(distance, circle.size() - distance);
    const std::uint64_t next = size_from_here(circle, all, distance + count);
    circle.send(circle.ahead(-distance), blocks.part(0, size_from_here(circle, all, count)));
    circle.receive(circle.ahead(distance), blocks.part(held, next - held));
    held = next;
    co_await circle.all();
  }
  std::uint64_t offset = all[circle.rank()].size;
  for (int place = 1; place < circle.size(); ++place) {
    const Buffer block = all[circle.ahead(place)];
    circle.copy(blocks.part(offset, block.size), block);
    offset += block.size;
  }
}

/// Where a host holds consecutive ranks, each block enters it once.
Task allgather_in_a_ring(Circle circle, Blocks all) {
  for (int step = 0; step + 1 < circle.size(); ++step) {
    circle.send(circle.ahead(1), all[circle.ahead(-step)]);
    circle.receive(circle.ahead(-1), all[circle.ahead(-step - 1)]);
    co_await circle.all();
  }
  co_await circle.all();
}

/// Bruck's alltoall: a block that has to go k places on moves once for each bit of k.
Task alltoall_by_doubling(Circle circle, Blocks out, Blocks in) {
  const std::uint64_t block = in.first.size;
  const Scratch blocks(circle.memory(), times(circle.size(), block));
  const Scratch leaving(circle.memory(), times(circle.size() / 2, block));
  const Scratch arriving(circle.memory(), times(circle.size() / 2, block));
  const Blocks by_distance = Blocks::packed(blocks.data(), block);
  for (int k = 0; k < circle.size(); ++k) circle.copy(out[circle.ahead(k)], by_distance[k]);
  for (int bit = 1; bit < circle.size(); bit *= 2) {
    std::uint64_t size = 0;
    for (int k = bit; k < circle.size(); k = (k + 1) | bit, size += block) {
      copy_bytes(leaving.data() + size, by_distance[k].base, block);
    }
    circle.send(circle.ahead(bit), leaving.part(0, size));
    circle.receive(circle.ahead(-bit), arriving.part(0, size));
    co_await circle.all();
    size = 0;
    for (int k = bit; k < circle.size(); k = (k + 1) | bit, size += block) {
      copy_bytes(by_distance[k].base, arriving.data() + size, block);
    }
  }
  for (int k = 0; k < circle.size(); ++k) circle.copy(by_distance[k], in[circle.ahead(-k)]);
}

/// Rank 0 gathers every row of the matrix of blocks, and sends out its columns.
Task alltoall_through_one(Circle circle, Blocks out, Blocks in) {
  const std::uint64_t block = in.first.size;
  const std::uint64_t row = times(circle.size(), block);
  const bool hub = circle.rank() == 0;
  const Scratch rows(circle.memory(), times(hub ? circle.size() : 1, row));
  const Scratch columns(circle.memory(), times(hub ? circle.size() : 1, row));
  const Blocks sent = Blocks::packed(rows.data(), block);
  const Blocks received = Blocks::packed(columns.data(), block);
  for (int to = 0; to < circle.size(); ++to) circle.copy(out[to], sent[to]);
  if (hub) {
    co_await collect(circle, Blocks::packed(rows.data(), row), 0);
    for (int to = 0; to < circle.size(); ++to) {
      for (int from = 0; from < circle.size(); ++from) {
        copy_bytes(received[to * circle.size() + from].base, sent[from * circle.size() + to].base,
                   block);
      }
      if (to != 0) circle.send(to, columns.part(times(to, row), row));
    }
  } else {
    circle.send(0, rows.whole());
    circle.receive(0, columns.whole());
  }
  co_await circle.all();
  for (int from = 0; from < circle.size(); ++from) circle.copy(received[from], in[from]);
}

/// At step k, ranks whose numbers add up to k swap. As many steps are in flight as fit in scratch.
Task swap_pairwise(Circle circle, Blocks blocks) {
  std::uint64_t room =
      std::min(size_from_here(circle, blocks, circle.size()), circle.tuning().working_set);
  for (int member = 0; member < circle.size(); ++member) room = std::max(room, blocks[member].size);
  const Scratch leaving(circle.memory(), room);
  std::uint64_t used = 0;
  for (int step = 0; step < circle.size(); ++step) {
    const int partner = (step - circle.rank() + circle.size()) % circle.size();
    if (partner == circle.rank()) continue;
    const Buffer block = blocks[partner];
    if (used + block.size > room) {
      co_await circle.all();
      used = 0;
    }
    circle.copy(block, leaving.part(used, block.size));
    circle.send(partner, leaving.part(used, block.size));
    circle.receive(partner, block);
    used += block.size;
  }
  co_await circle.all();
}

Task exchange_along_edges(Circle circle, Neighbourhood neighbours, Blocks out, Blocks in) {
  for (std::size_t edge = 0; edge < neighbours.destinations.size(); ++edge) {
    const int to = neighbours.destinations[edge];
    if (to != nobody) circle.send(to, out[static_cast<int>(edge)]);
  }
  // What a rank sends downwards along an axis, which it does first, arrives from above.
  for (std::size_t turn = 0; turn < neighbours.sources.size(); ++turn) {
    const std::size_t edge = neighbours.cartesian ? turn ^ 1U : turn;
    const int from = neighbours.sources[edge];
    if (from != nobody) circle.receive(from, in[static_cast<int>(edge)]);
  }
  co_await circle.all();
}

bool gathers_by_doubling(const Tuning& tuning, int ranks, std::uint64_t total) {
  return ranks > tuning.few && total < std::max(tuning.large, times(ranks, tuning.tiny_block));
}

}  // namespace

Task allgather_in(Circle circle, Blocks all) {
  const std::uint64_t total = size_from_here(circle, all, circle.size());
  if (gathers_by_doubling(circle.tuning(), circle.size(), total)) {
    return allgather_by_doubling(circle, all);
  }
  const bool near = circle.crew().one_host && circle.size() <= circle.tuning().many;
  if (near || circle.crew().crowded || total < circle.tuning().large) {
    return exchange_directly(circle, {all[circle.rank()]}, all, false);
  }
  return allgather_in_a_ring(circle, all);
}

Task allgather(Operation& operation, const Buffer& mine, const Blocks& all, Sizes sizes) {
  const Kind kind = sizes == Sizes::equal ? Kind::allgather : Kind::allgatherv;
  if (operation.team().inter()) {
    return exchange_directly(operation.begin(kind, no_root, mine.size).across(), {mine}, all,
                             false);
  }
  // The algorithm follows from the total. Where blocks travel together, a message's size does not
  // show how it is divided.
  const Circle everyone(operation, operation.everyone());
  const std::uint64_t total = size_from_here(everyone, all, everyone.size());
  std::uint32_t variant = total >= operation.tuning().large ? 1 : 0;
  if (gathers_by_doubling(operation.tuning(), everyone.size(), total)) {
    std::uint64_t weighted = 0;
    for (int member = 0; all.list != nullptr && member < everyone.size(); ++member) {
      weighted += times(member + 1, all[member].size);
    }
    variant = 1 + variant_for_size(weighted);
  }
  const Circle circle = operation.begin(kind, no_root, all.first.size, variant);
  circle.copy(mine, all[circle.rank()]);
  return allgather_in(circle, all);
}

Task alltoall(Operation& operation, const Blocks& out, const Blocks& in, Sizes sizes) {
  const Tuning& tuning = operation.tuning();
  const int ranks = operation.everyone().size;
  const bool inter = operation.team().inter();
  const bool bundled =
      sizes == Sizes::equal && !inter && ranks > tuning.few && in.first.size <= tuning.tiny_block;
  const bool fits = bundled && times(ranks, times(ranks, in.first.size)) <= tuning.working_set / 8;
  const Circle circle =
      operation.begin(sizes == Sizes::equal ? Kind::alltoall : Kind::alltoallv, no_root,
                      out.first.size, (bundled ? 1U : 0U) + (fits ? 1U : 0U));
  if (fits && circle.crew().crowded) return alltoall_through_one(circle, out, in);
  if (bundled) return alltoall_by_doubling(circle, out, in);
  // Empty messages let a rank see that it expected the wrong size. Among many ranks, they would
  // cost a sparse exchange a connection to every peer.
  const bool skip_empty = sizes == Sizes::varying && !inter && ranks > 2 * tuning.many;
  return exchange_directly(inter ? circle.across() : circle, out, in, skip_empty);
}

Task alltoall_in_place(Operation& operation, const Blocks& blocks) {
  return swap_pairwise(operation.begin(Kind::alltoall_in_place, no_root, blocks.first.size),
                       blocks);
}

Task exchange_with_neighbours(Operation& operation, Kind kind, const Neighbourhood& neighbours,
                              const Blocks& out, const Blocks& in) {
  return exchange_along_edges(operation.begin(kind), neighbours, out, in);
}

}  // namespace mprt::coll
