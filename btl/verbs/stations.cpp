#include "btl/verbs/stations.hpp"

#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>

#include "base/text.hpp"
#include "btl/verbs/cache.hpp"

namespace mprt::btl::verbs {
namespace {

/// With less locked memory than this for each, further rails would crowd out users' buffers.
constexpr std::uint64_t lock_limit_per_rail = 2 * MiB;

/// Raises the soft limit on locked memory to the hard one, and returns it if it binds this process.
std::optional<std::uint64_t> raise_lock_limit() {
  rlimit limit{};
  ::getrlimit(RLIMIT_MEMLOCK, &limit);
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_MEMLOCK, &limit);
  if (limit.rlim_max == RLIM_INFINITY) return std::nullopt;

  // Whether CAP_IPC_LOCK lifts the limit depends on the user namespace too, so ask the kernel.
  // Pages that nobody may touch cost nothing to lock.
  const std::size_t excess = limit.rlim_max + page_size();
  void* trial = ::mmap(nullptr, excess, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_LOCKED, -1, 0);
  if (trial == MAP_FAILED) return limit.rlim_max;
  ::munmap(trial, excess);
  return std::nullopt;
}

Station open_station(Port port, const Rail::Plan& plan, Connector connector, Poller& poller) {
  Station station{std::make_unique<Rail>(std::move(port), plan, poller)};
  Rail& rail = *station.rail;
  const Fabric fabric = rail.port().address.fabric;
  const bool may_be_direct = fabric != Fabric::iwarp && connector != Connector::rdmacm;
  if (connector != Connector::direct) {
    try {
      station.rdmacm = open_rdmacm(rail, poller);
      rail.port().report.connectors.emplace_back("rdmacm");
    } catch (const Error&) {
      if (!may_be_direct) throw;
    }
  }
  // On InfiniBand it is the peer that may lack an IP address.
  if (may_be_direct && (!station.rdmacm || fabric == Fabric::infiniband)) {
    station.direct = open_direct(rail, poller);
    rail.port().report.connectors.emplace_back("direct");
  }
  if (!station.rdmacm && !station.direct) {
    fail(ErrorCode::transport, "iWARP needs librdmacm, which MPRT_VERBS_CONNECTOR rules out");
  }
  return station;
}

/// Why a sound port adds nothing to those already chosen; empty if it does add something.
std::string redundancy(const PortReport& port, const Choice& choice, const Rail::Plan& plan,
                       const Settings& settings) {
  if (choice.stations.empty()) return {};
  const PortReport& best = choice.stations.front().rail->port().report;
  if (settings.devices.empty() && port.gigabits < best.gigabits / 2) {
    return fmt::format("it is less than half as fast as {}", best.name);
  }
  if (choice.stations.size() < plan.rail_count) return {};
  return plan.rail_count == max_rails ? "four better ports are in use"
                                      : "the limit on locked memory leaves no room for it";
}

std::string reasons_of(const std::vector<PortReport>& ports, auto included) {
  std::vector<std::string> reasons;
  for (const PortReport& port : ports) {
    if (!port.passed_over.empty() && included(port)) {
      reasons.push_back(port.name + ": " + port.passed_over);
    }
  }
  return join(reasons, "; ");
}

void insist_on(const std::string& device, const std::vector<PortReport>& ports) {
  const auto named = [&](const PortReport& port) { return names(device, port); };
  const auto used = [&](const PortReport& port) { return named(port) && port.passed_over.empty(); };
  if (std::any_of(ports.begin(), ports.end(), used)) return;
  if (const std::string reasons = reasons_of(ports, named); !reasons.empty()) {
    fail(ErrorCode::transport, "MPRT_VERBS_DEVICE names {}.", reasons);
  }
  std::vector<std::string> present;
  present.reserve(ports.size());
  for (const PortReport& port : ports) present.push_back(port.name);
  fail(ErrorCode::transport, "MPRT_VERBS_DEVICE names {}, but this host has {}.", device,
       present.empty() ? "no RDMA device" : "only " + join(present, ", "));
}

}  // namespace

std::vector<Rail*> Choice::rails() const {
  std::vector<Rail*> all;
  all.reserve(stations.size());
  for (const Station& station : stations) all.push_back(station.rail.get());
  return all;
}

Choice open_stations(const Settings& settings, int job_size, Poller& poller) {
  if (settings.max_message_size != 0 && settings.max_message_size < min_message_size) {
    fail(ErrorCode::invalid_setting, "MPRT_VERBS_MAX_MSG_SIZE is {}, and must be at least {}.",
         settings.max_message_size, min_message_size);
  }
  Choice choice{.lock_limit = raise_lock_limit()};
  std::vector<Port> ports = find_ports(settings);
  const auto sound = std::count_if(
      ports.begin(), ports.end(), [](const Port& each) { return each.report.passed_over.empty(); });
  const std::uint64_t affordable = choice.lock_limit.value_or(UINT64_MAX) / lock_limit_per_rail;
  const Rail::Plan plan{
      job_size, std::clamp<std::size_t>(std::min(std::size_t(sound), affordable), 1, max_rails),
      choice.lock_limit};

  for (Port& port : ports) {
    PortReport& report = choice.ports.emplace_back(port.report);
    if (report.passed_over.empty()) report.passed_over = redundancy(report, choice, plan, settings);
    if (!report.passed_over.empty()) continue;
    try {
      choice.stations.push_back(open_station(std::move(port), plan, settings.connector, poller));
      report = choice.stations.back().rail->port().report;
    } catch (const Error& error) {
      report.passed_over = error.what();
      report.faulty = true;
    }
  }
  return choice;
}

void Choice::check(const Settings& settings) const {
  for (const std::string& device : settings.devices) insist_on(device, ports);
  if (stations.empty() && !ports.empty()) {
    fail(ErrorCode::transport, "{}.", reasons_of(ports, [](auto&) { return true; }));
  }
}

std::string Choice::faults() const {
  return reasons_of(ports, [](const PortReport& port) { return port.faulty; });
}

Survey survey(const Settings& settings) {
  Poller poller;
  const Choice choice = open_stations(settings, 2, poller);
  Cache cache(choice.rails(), settings.cache_size, choice.lock_limit, poller);
  return {choice.ports, choice.lock_limit, cache.obstacle()};
}

}  // namespace mprt::btl::verbs
