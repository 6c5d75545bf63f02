#include "launcher/binding.hpp"

#include <algorithm>
#include <set>

#include "base/error.hpp"
#include "base/variable.hpp"

namespace mprt::launcher {
namespace {

hwloc_topology_t new_topology() {
  const TemporaryDefault no_plugins("HWLOC_PLUGINS_PATH", "");  // They take most of hwloc's time.
  hwloc_topology_t topology = nullptr;
  checked(hwloc_topology_init(&topology), "start hwloc");
  return topology;
}

hwloc_obj_type_t type_of(Level level) {
  switch (level) {
    case Level::hwthread:
      return HWLOC_OBJ_PU;
    case Level::core:
      return HWLOC_OBJ_CORE;
    case Level::l3cache:
      return HWLOC_OBJ_L3CACHE;
    case Level::numa:
      return HWLOC_OBJ_NUMANODE;
    case Level::package:
      return HWLOC_OBJ_PACKAGE;
    default:
      return HWLOC_OBJ_MACHINE;
  }
}

bool holds(const Cpus& set, unsigned cpu) {
  return std::binary_search(set.begin(), set.end(), cpu);
}

/// All CPUs of the objects that `seat` touches.
Cpus widen(const Cpus& seat, const std::vector<Cpus>& objects) {
  std::set<unsigned> wide;
  for (const Cpus& object : objects) {
    if (std::any_of(seat.begin(), seat.end(), [&](unsigned cpu) { return holds(object, cpu); })) {
      wide.insert(object.begin(), object.end());
    }
  }
  return {wide.begin(), wide.end()};
}

/// A lone rank has no neighbour to keep away from, and may have threads.
bool stays_unbound(const BindingPolicy& policy, std::size_t ranks, std::size_t cpus) {
  if (policy.bind_to != Level::automatic) return policy.bind_to == Level::none;
  const bool mapped = policy.map_by != Level::automatic || policy.cpus_per_rank > 1;
  return ranks * policy.cpus_per_rank > cpus || (ranks == 1 && !mapped);
}

}  // namespace

Topology::Topology() : topology_(new_topology()) {
  // That component runs on every CPU in turn, to learn nothing that Linux does not tell.
  hwloc_topology_set_components(get(), HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
  checked(hwloc_topology_load(get()), "read this host's topology");
  const Owned<hwloc_bitmap_s, hwloc_bitmap_free> mask(hwloc_bitmap_alloc());
  for (const unsigned cpu : allowed_cpus()) hwloc_bitmap_set(mask.get(), cpu);
  checked(hwloc_topology_restrict(get(), mask.get(), 0), "keep to the allowed CPUs");
}

Topology::Topology(const char* description) : topology_(new_topology()) {
  checked(hwloc_topology_set_synthetic(get(), description), "describe a topology");
  checked(hwloc_topology_load(get()), "build a topology");
}

std::uint32_t Topology::cores() const {
  return static_cast<std::uint32_t>(objects(Level::core).size());
}

std::vector<Cpus> Topology::objects(Level level) const {
  std::vector<Cpus> found;
  hwloc_obj_t object = nullptr;
  while ((object = hwloc_get_next_obj_by_type(get(), type_of(level), object)) != nullptr) {
    Cpus cpus;
    for (int cpu = -1; (cpu = hwloc_bitmap_next(object->cpuset, cpu)) >= 0;) {
      cpus.push_back(static_cast<unsigned>(cpu));
    }
    // Memory may have no CPUs, or share them with other memory.
    if (!cpus.empty() && (found.empty() || found.back() != cpus)) found.push_back(cpus);
  }
  // Virtual machines leave levels out.
  if (found.empty()) return objects(level == Level::core ? Level::hwthread : Level::none);
  return found;
}

/// The places for ranks in the order of use: cpus_per_rank units each, from each domain in turn.
std::vector<Cpus> Topology::seats(Level unit, const BindingPolicy& policy) const {
  const std::vector<Cpus> units = objects(unit);
  std::vector<std::pair<std::size_t, Cpus>> turns;
  for (const Cpus& domain : objects(policy.map_by > Level::core ? policy.map_by : Level::none)) {
    std::size_t taken = 0;
    Cpus seat;
    for (const Cpus& each : units) {
      if (!holds(domain, each.front())) continue;
      seat.insert(seat.end(), each.begin(), each.end());
      if (++taken % policy.cpus_per_rank == 0) turns.emplace_back(taken, std::exchange(seat, {}));
    }
    if (taken < policy.cpus_per_rank) turns.emplace_back(taken, seat.empty() ? domain : seat);
  }
  std::stable_sort(turns.begin(), turns.end(), [](auto& a, auto& b) { return a.first < b.first; });
  std::vector<Cpus> ordered;
  ordered.reserve(turns.size());
  for (auto& [turn, seat] : turns) ordered.push_back(std::move(seat));
  return ordered;
}

std::vector<Cpus> Topology::bind(const BindingPolicy& policy, std::size_t ranks) const {
  std::vector<Cpus> bindings(ranks);
  if (stays_unbound(policy, ranks, objects(Level::hwthread).size())) return bindings;

  const bool by_thread = policy.map_by == Level::hwthread || ranks * policy.cpus_per_rank > cores();
  const Level unit = by_thread ? Level::hwthread : Level::core;
  const std::vector<Cpus> places = seats(unit, policy);
  Level width = policy.bind_to;
  if (width == Level::automatic) {
    if (ranks > places.size()) return bindings;
    width = policy.map_by > Level::core && policy.cpus_per_rank == 1 ? policy.map_by : unit;
  }
  const std::vector<Cpus> targets = objects(width);
  for (std::size_t rank = 0; rank < ranks; ++rank) {
    Cpus seat = places[rank % places.size()];
    if (width == Level::hwthread && seat.size() > policy.cpus_per_rank) {
      seat.resize(policy.cpus_per_rank);
    }
    bindings[rank] = widen(seat, targets);
  }
  return bindings;
}

Bindings bind_on_this_host(const BindingPolicy& policy, std::size_t ranks) {
  const std::size_t allowed = allowed_cpus().size();
  Bindings bindings{stays_unbound(policy, ranks, allowed) ? std::vector<Cpus>(ranks)
                                                          : Topology().bind(policy, ranks)};
  std::set<unsigned> used;
  for (const Cpus& cpus : bindings.cpus) used.insert(cpus.begin(), cpus.end());
  bindings.oversubscribed = ranks > (used.empty() ? allowed : used.size());
  return bindings;
}

}  // namespace mprt::launcher
