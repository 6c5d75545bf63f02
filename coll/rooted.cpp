// Broadcast, gather and scatter.
#include <bit>

#include "coll/algorithms.hpp"

namespace mprt::coll {
namespace {

/// A binomial tree. Places count from the root, and a place's subtree is the run of places that
/// starts with it; its children are 1, 2, 4... places on.
struct Binomial {
  Binomial(Circle circle, int root)
      : place((circle.rank() - root + circle.size()) % circle.size()),
        subtree(place == 0 ? circle.size() : std::min(place & -place, circle.size() - place)),
        parent(circle.ahead(-(place & -place))) {}

  /// The distance to the child with the largest subtree, or 0.
  [[nodiscard]] int farthest() const {
    return static_cast<int>(std::bit_floor(static_cast<unsigned>(subtree - 1)));
  }
  [[nodiscard]] int subtree_at(int distance) const {
    return std::min(distance, subtree - distance);
  }

  int place;
  int subtree;
  int parent;
};

Task broadcast_binomially(Circle circle, Buffer data, int root) {
  const Binomial tree(circle, root);
  if (tree.place != 0) {
    circle.receive(tree.parent, data);
    co_await circle.all();
  }
  for (int distance = tree.farthest(); distance != 0; distance /= 2) {
    circle.send(circle.ahead(distance), data);
  }
  co_await circle.all();
}

/// Segments flow down a chain, in which each rank sends the data once; or down a binary tree, if
/// they are too few to fill the chain.
Task broadcast_in_segments(Circle circle, Buffer data, int root) {
  const int place = Binomial(circle, root).place;
  const std::uint64_t segment = circle.segment();
  const std::uint64_t segments = (data.size + segment - 1) / segment;
  const int fan = segments >= unsigned_of(circle.size()) ? 1 : 2;
  const int parent = circle.ahead((place - 1) / fan - place);

  const Scratch staging(circle.memory(), data.contiguous() ? 0 : data.size);
  const Buffer packed = data.contiguous() ? data : staging.whole();
  if (place == 0) circle.copy(data, packed);
  if (place != 0) circle.receive(parent, segment_of(packed, 0, segment));
  Circle::Mark arrived = circle.mark();
  for (std::uint64_t index = 0; index < segments; ++index) {
    if (place != 0 && index + 1 < segments) {
      circle.receive(parent, segment_of(packed, index + 1, segment));
    }
    co_await circle.reach(std::exchange(arrived, circle.mark()));
    for (int child = place * fan + 1; child <= place * fan + fan && child < circle.size();
         ++child) {
      circle.send(circle.ahead(child - place), segment_of(packed, index, segment));
    }
  }
  co_await circle.all();
  if (place != 0) circle.copy(packed, data);
}

/// The data crosses the network once for each host.
Task broadcast_by_host(Circle circle, const Hosts& hosts, Buffer data, int root) {
  const Circle near = circle.among(hosts.neighbours);
  const int origin = hosts.host_of[static_cast<std::size_t>(root)];
  if (origin == hosts.leaders.rank) {
    const auto found = std::ranges::find(hosts.neighbour_ranks, root);
    co_await broadcast_in(near, data, static_cast<int>(found - hosts.neighbour_ranks.begin()));
  }
  if (near.rank() == 0) co_await broadcast_in(circle.among(hosts.leaders), data, origin);
  if (origin != hosts.leaders.rank) co_await broadcast_in(near, data, 0);
}

Task broadcast_from_afar(Circle local, Buffer data, int root) {
  if (local.rank() == 0) co_await receive_from(local.across(), root, data);
  co_await broadcast_in(local, data, 0);
}

Task gather_binomially(Circle circle, Buffer mine, Blocks all, int root) {
  const Binomial tree(circle, root);
  const std::uint64_t block = mine.size;
  const Scratch blocks(circle.memory(), times(tree.subtree, block));
  for (int distance = 1; distance < tree.subtree; distance *= 2) {
    circle.receive(circle.ahead(distance),
                   blocks.part(times(distance, block), times(tree.subtree_at(distance), block)));
  }
  circle.copy(mine, blocks.part(0, block));
  co_await circle.all();
  if (tree.place != 0) {
    circle.send(tree.parent, blocks.whole());
  } else {
    for (int place = 0; place < tree.subtree; ++place) {
      circle.copy(blocks.part(times(place, block), block), all[circle.ahead(place)]);
    }
  }
  co_await circle.all();
}

Task scatter_binomially(Circle circle, Blocks all, Buffer mine, int root) {
  const Binomial tree(circle, root);
  const std::uint64_t block = mine.size;
  const Scratch blocks(circle.memory(), times(tree.subtree, block));
  if (tree.place != 0) {
    circle.receive(tree.parent, blocks.whole());
  } else {
    for (int place = 0; place < tree.subtree; ++place) {
      circle.copy(all[circle.ahead(place)], blocks.part(times(place, block), block));
    }
  }
  co_await circle.all();
  for (int distance = tree.farthest(); distance != 0; distance /= 2) {
    circle.send(circle.ahead(distance),
                blocks.part(times(distance, block), times(tree.subtree_at(distance), block)));
  }
  // In place, the root's own block may be read-only.
  if (tree.place == 0) circle.copy(all[root], mine);
  if (tree.place != 0) circle.copy(blocks.part(0, block), mine);
  co_await circle.all();
}

/// How a gather or a scatter goes.
struct Route {
  Circle circle;
  bool binomial;
};

Route begin_rooted(Operation& operation, Kind kind, const Buffer& mine, const Blocks& all, int root,
                   Sizes sizes) {
  const bool inter = operation.team().inter();
  const bool binomial = sizes == Sizes::equal && !inter &&
                        operation.everyone().size > operation.tuning().few &&
                        mine.size <= operation.tuning().tiny_block;
  const std::uint64_t block = root == this_root ? all.first.size : mine.size;
  const Circle circle = operation.begin(kind, label_root(operation, root),
                                        sizes == Sizes::equal ? block : 0, binomial);
  return {inter ? circle.across() : circle, binomial && !circle.crew().crowded};
}

}  // namespace

Task send_to(Circle circle, int to, Buffer data) {
  circle.send(to, data);
  co_await circle.all();
}

Task receive_from(Circle circle, int from, Buffer into) {
  circle.receive(from, into);
  co_await circle.all();
}

Task collect(Circle circle, Blocks all, int except) {
  for (int member = 0; member < circle.size(); ++member) {
    if (member != except) circle.receive(member, all[member]);
  }
  co_await circle.all();
}

Task distribute(Circle circle, Blocks all, int except) {
  for (int member = 0; member < circle.size(); ++member) {
    if (member != except) circle.send(member, all[member]);
  }
  co_await circle.all();
}

Task swap_groups(Circle local, Buffer out, Buffer in) {
  if (local.rank() == 0) {
    local.across().send(0, out);
    local.across().receive(0, in);
    co_await local.all();
  }
  co_await broadcast_in(local, in, 0);
}

Task broadcast_in(Circle circle, Buffer data, int root) {
  if (const Hosts* hosts = hosts_of(circle)) return broadcast_by_host(circle, *hosts, data, root);
  if (circle.size() == 2 || circle.crew().crowded) {
    return circle.rank() == root ? distribute(circle, {data}, root)
                                 : receive_from(circle, root, data);
  }
  if (circle.size() > 2 && data.size >= std::max(circle.tuning().large, 4 * circle.segment())) {
    return broadcast_in_segments(circle, data, root);
  }
  return broadcast_binomially(circle, data, root);
}

Task broadcast(Operation& operation, const Buffer& data, int root) {
  const bool inter = operation.team().inter();
  const bool whole = !inter && operation.everyone().size <= 2;
  const Circle circle = operation.begin(Kind::broadcast, label_root(operation, root), data.size,
                                        whole ? 0 : variant_if_large(operation, data.size));
  if (!inter) return broadcast_in(circle, data, root);
  if (root == nobody) return {};
  if (root == this_root) return send_to(circle.across(), 0, data);
  return broadcast_from_afar(circle, data, root);
}

Task gather(Operation& operation, const Buffer& mine, const Blocks& all, int root, Sizes sizes) {
  const Kind kind = sizes == Sizes::equal ? Kind::gather : Kind::gatherv;
  const auto [circle, binomial] = begin_rooted(operation, kind, mine, all, root, sizes);
  if (root == nobody) return {};
  if (root == this_root) return collect(circle, all, nobody);
  if (binomial) return gather_binomially(circle, mine, all, root);
  if (operation.team().inter() || circle.rank() != root) return send_to(circle, root, mine);
  circle.copy(mine, all[root]);
  return collect(circle, all, root);
}

Task scatter(Operation& operation, const Blocks& all, const Buffer& mine, int root, Sizes sizes) {
  const Kind kind = sizes == Sizes::equal ? Kind::scatter : Kind::scatterv;
  const auto [circle, binomial] = begin_rooted(operation, kind, mine, all, root, sizes);
  if (root == nobody) return {};
  if (root == this_root) return distribute(circle, all, nobody);
  if (binomial) return scatter_binomially(circle, all, mine, root);
  if (operation.team().inter() || circle.rank() != root) return receive_from(circle, root, mine);
  Task others = distribute(circle, all, root);
  circle.copy(all[root], mine);
  return others;
}

}  // namespace mprt::coll
