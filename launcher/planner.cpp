#include "launcher/planner.hpp"

#include <algorithm>
#include <map>
#include <span>

#include "base/text.hpp"
#include "launcher/binding.hpp"
#include "launcher/environment.hpp"
#include "launcher/failure.hpp"
#include "launcher/slurm.hpp"

namespace mprt::launcher {
namespace {

/// The host of each of `count` ranks. Slots fill in order; ranks beyond them are spread evenly.
std::vector<std::size_t> by_slot(const Hosts& hosts, std::size_t count) {
  const std::size_t extra = count - std::min(count, total_slots(hosts));
  std::vector<std::size_t> order;
  for (std::size_t i = 0; i < hosts.size(); ++i) {
    const std::size_t share =
        hosts[i].slots + extra / hosts.size() + (i < extra % hosts.size() ? 1 : 0);
    order.insert(order.end(), std::min(share, count - order.size()), i);
  }
  return order;
}

/// The hosts take turns; one that is full sits out until all are.
std::vector<std::size_t> by_node(const Hosts& hosts, std::size_t count) {
  const std::size_t slots = total_slots(hosts);
  std::vector<std::size_t> order;
  for (std::size_t round = 0; order.size() < count; ++round) {
    const bool all_full = order.size() >= slots;
    for (std::size_t i = 0; i < hosts.size() && order.size() < count; ++i) {
      if (all_full || round < hosts[i].slots) order.push_back(i);
    }
  }
  return order;
}

class Planner {
 public:
  explicit Planner(const Options& options) : options_(options) { plan_.binding = options.binding; }

  /// Places programs that share the host list of the first of them.
  void place(std::span<const Command> commands) {
    const bool all_counted = std::all_of(commands.begin(), commands.end(),
                                         [](const Command& each) { return each.count != 0; });
    const Hosts hosts = hosts_for(commands.front(), all_counted);
    const std::vector<std::size_t> counts = counts_of(commands, total_slots(hosts));
    std::size_t total = 0;
    for (const std::size_t count : counts) total += count;
    if (plan_.ranks.size() + total > max_ranks) {
      refuse("{} ranks are more than the {} that a job may have.", plan_.ranks.size() + total,
             max_ranks);
    }

    const auto order = options_.map_by_node ? by_node(hosts, total) : by_slot(hosts, total);
    auto next = order.begin();
    for (std::size_t i = 0; i < commands.size(); ++i) {
      add_program(commands[i].program);
      for (std::size_t made = 0; made < counts[i]; ++made) add_rank(hosts[*next++].name);
    }
  }

  Plan take() { return std::move(plan_); }

 private:
  [[nodiscard]] Hosts hosts_for(const Command& command, bool all_counted) const {
    Hosts hosts = command.hosts.empty() ? allocated_hosts() : merge_repeats(command.hosts);
    if (hosts.empty()) {
      const std::uint32_t cores = all_counted ? 1 : Topology().cores();
      hosts.push_back({own_host_name(), std::max(1U, cores / options_.binding.cpus_per_rank)});
    }

    if (options_.ranks_per_host != 0) {
      for (Host& host : hosts) host.slots = options_.ranks_per_host;
    }
    return hosts;
  }

  /// One program may leave its count open, and gets the slots that the others leave.
  static std::vector<std::size_t> counts_of(std::span<const Command> commands, std::size_t slots) {
    std::vector<std::size_t> counts;
    for (const Command& command : commands) {
      counts.push_back(command.count);
      slots -= std::min<std::size_t>(slots, command.count);
    }
    if (std::count(counts.begin(), counts.end(), 0) > 1) {
      refuse("several programs have no count of ranks. Give each its own -n.");
    }
    std::replace(counts.begin(), counts.end(), std::size_t{0}, std::max<std::size_t>(slots, 1));
    return counts;
  }

  void add_program(Program program) {
    std::vector<std::string> settings = own_environment();
    std::erase_if(settings, [](const std::string& each) { return !each.starts_with("MPRT_"); });
    program.environment.insert(program.environment.begin(), settings.begin(), settings.end());
    plan_.programs.push_back(std::move(program));
  }

  void add_rank(const std::string& host) {
    const auto [entry, is_new] = numbers_.emplace(lowercase(host), plan_.hosts.size());
    if (is_new) {
      plan_.hosts.push_back(host);
      loads_.push_back(0);
    }
    if (++loads_[entry->second] > max_ranks_per_host) {
      refuse(
          "{} would run more than {} ranks, which is the limit for one host. Lower -n, or add "
          "hosts.",
          host, max_ranks_per_host);
    }
    plan_.ranks.push_back({entry->second, static_cast<std::uint32_t>(plan_.programs.size() - 1)});
  }

  const Options& options_;
  Plan plan_;
  std::map<std::string, std::uint32_t> numbers_;
  std::vector<std::uint32_t> loads_;
};

}  // namespace

Plan make_plan(const Options& options) {
  Planner planner(options);
  for (std::span<const Command> rest = options.commands; !rest.empty();) {
    std::size_t sharing = 1;
    while (sharing < rest.size() && rest[sharing].hosts.empty()) ++sharing;
    planner.place(rest.first(sharing));
    rest = rest.subspan(sharing);
  }
  return planner.take();
}

}  // namespace mprt::launcher
