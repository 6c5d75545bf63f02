// The GIDs and IP addresses by which a port may be reached.
#include <algorithm>
#include <bit>
#include <tuple>

#include "btl/verbs/port.hpp"

namespace mprt::btl::verbs {
namespace {

/// The addresses of this host that another could call, IPv4 first.
std::vector<Locator> host_addresses() {
  std::vector<Locator> found;
  for (const InterfaceAddress& own : interface_addresses()) {
    if (own.on_loopback || is_link_local(own.ip)) continue;
    found.push_back({.ip = own.ip, .subnet_bits = own.prefix});
  }
  std::stable_partition(found.begin(), found.end(),
                        [](const Locator& each) { return is_ipv4(each.ip); });
  return found;
}

/// On RoCE each IP address is a GID, once for each version of the protocol. Only version 2 can be
/// routed, and the link-local GID at index 0 often cannot leave the switch.
std::vector<Locator> roce_locators(const Port& port, int table_size, std::optional<int> index) {
  std::vector<ibv_gid_entry> table(static_cast<std::size_t>(table_size) *
                                   port.device.phys_port_cnt);
  const ssize_t count = ibv_query_gid_table(port.context.get(), table.data(), table.size(), 0);
  if (count < 0) require(static_cast<int>(-count), "read the GID table");
  table.resize(static_cast<std::size_t>(count));

  const std::vector<Locator> addresses = host_addresses();
  std::vector<Locator> locators;
  for (const ibv_gid_entry& entry : table) {
    if (entry.port_num != port.number || entry.gid_index > UINT8_MAX) continue;
    if (index && static_cast<int>(entry.gid_index) != *index) continue;
    const auto gid = std::bit_cast<Gid>(entry.gid);
    const auto own = std::find_if(addresses.begin(), addresses.end(),
                                  [&](const Locator& address) { return address.ip == gid; });
    Locator& locator = locators.emplace_back(own == addresses.end() ? Locator{} : *own);
    locator.gid = gid;
    locator.gid_index = static_cast<std::uint8_t>(entry.gid_index);
    locator.gid_type = static_cast<std::uint8_t>(entry.gid_type);
  }
  const auto merit = [](const Locator& each) {
    return std::tuple(each.subnet_bits != 0, each.gid_type == IBV_GID_TYPE_ROCE_V2,
                      is_ipv4(each.gid));
  };
  std::stable_sort(locators.begin(), locators.end(),
                   [&](const Locator& a, const Locator& b) { return merit(a) > merit(b); });
  std::erase_if(locators, [type = locators.empty() ? 0 : locators[0].gid_type](const auto& each) {
    return each.gid_type != type;
  });
  return locators;
}

/// Elsewhere a port has one GID, and only librdmacm can tell which IP addresses lead to it.
std::vector<Locator> plain_locators(const Port& port, int index) {
  ibv_gid gid{};
  require(ibv_query_gid(port.context.get(), port.number, index, &gid), "read the port's GID");
  std::vector<Locator> locators = host_addresses();
  locators.emplace_back();
  for (Locator& locator : locators) {
    locator.gid = std::bit_cast<Gid>(gid);
    locator.gid_index = static_cast<std::uint8_t>(index);
  }
  return locators;
}

}  // namespace

std::vector<Locator> find_locators(const Port& port, int gid_table_size,
                                   std::optional<int> gid_index) {
  return port.address.fabric == Fabric::roce ? roce_locators(port, gid_table_size, gid_index)
                                             : plain_locators(port, gid_index.value_or(0));
}

}  // namespace mprt::btl::verbs
