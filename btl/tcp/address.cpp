#include "btl/tcp/address.hpp"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>

#include <algorithm>
#include <bit>
#include <fstream>
#include <map>

#include "base/error.hpp"
#include "base/text.hpp"
#include "btl/btl.hpp"

namespace mprt::btl::tcp {
namespace {

constexpr std::array<std::uint8_t, 12> ipv4_mark{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
constexpr std::uint16_t ipv4_mark_bits = 96;

bool is_usable(const ifaddrs& entry) {
  if (entry.ifa_addr == nullptr || (entry.ifa_flags & IFF_UP) == 0) return false;
  if (entry.ifa_addr->sa_family == AF_INET) return true;
  if (entry.ifa_addr->sa_family != AF_INET6) return false;
  // A link-local address means nothing to a peer without the name of the peer's own interface.
  return !IN6_IS_ADDR_LINKLOCAL(&reinterpret_cast<const sockaddr_in6*>(entry.ifa_addr)->sin6_addr);
}

Address address_of(const ifaddrs& entry) {
  Address address = Address::of(*entry.ifa_addr);
  if (entry.ifa_netmask == nullptr) return address;
  const Address mask = Address::of(*entry.ifa_netmask);
  int bits = address.is_ipv4() ? ipv4_mark_bits : 0;
  for (const std::uint8_t part : std::span(mask.ip).last(address.is_ipv4() ? 4 : 16)) {
    bits += std::popcount(part);
  }
  address.prefix = static_cast<std::uint16_t>(bits);
  return address;
}

int megabits_of(const std::string& interface) {
  int speed = 0;
  std::ifstream("/sys/class/net/" + interface + "/speed") >> speed;
  return std::max(speed, 0);
}

}  // namespace

Address Address::of(const sockaddr& native) {
  Address address;
  if (native.sa_family == AF_INET) {
    const auto& ipv4 = reinterpret_cast<const sockaddr_in&>(native);
    std::ranges::copy(ipv4_mark, address.ip.begin());
    std::memcpy(&address.ip[ipv4_mark.size()], &ipv4.sin_addr, sizeof ipv4.sin_addr);
    address.port = ntohs(ipv4.sin_port);
  } else {
    const auto& ipv6 = reinterpret_cast<const sockaddr_in6&>(native);
    std::memcpy(address.ip.data(), &ipv6.sin6_addr, sizeof ipv6.sin6_addr);
    address.port = ntohs(ipv6.sin6_port);
  }
  return address;
}

bool Address::parse(const std::string& text) {
  const std::vector<std::string> parts = split(text, '/');
  if (parts.empty() || parts.size() > 2) return false;
  const bool ipv4 = parts[0].find(':') == std::string::npos;
  const std::string as_ipv6 = (ipv4 ? "::ffff:" : "") + parts[0];
  if (::inet_pton(AF_INET6, as_ipv6.c_str(), ip.data()) != 1) return false;
  const std::uint64_t width = ipv4 ? 32 : 128;
  const auto bits = parts.size() == 2 ? parse_count(parts[1]) : width;
  if (!bits || *bits > width) return false;
  prefix = static_cast<std::uint16_t>(128 - width + *bits);
  return true;
}

socklen_t Address::to_native(sockaddr_storage& native) const {
  if (is_ipv4()) {
    sockaddr_in ipv4{.sin_family = AF_INET, .sin_port = htons(port)};
    std::memcpy(&ipv4.sin_addr, &ip[ipv4_mark.size()], sizeof ipv4.sin_addr);
    std::memcpy(&native, &ipv4, sizeof ipv4);
    return sizeof ipv4;
  }
  sockaddr_in6 ipv6{.sin6_family = AF_INET6, .sin6_port = htons(port)};
  std::memcpy(&ipv6.sin6_addr, ip.data(), ip.size());
  std::memcpy(&native, &ipv6, sizeof ipv6);
  return sizeof ipv6;
}

std::string Address::text() const {
  std::array<char, INET6_ADDRSTRLEN> text{};
  return is_ipv4() ? ::inet_ntop(AF_INET, &ip[ipv4_mark.size()], text.data(), text.size())
                   : ::inet_ntop(AF_INET6, ip.data(), text.data(), text.size());
}

bool Address::is_ipv4() const { return std::equal(ipv4_mark.begin(), ipv4_mark.end(), ip.begin()); }

bool Address::is_loopback() const {
  return is_ipv4() ? ip[ipv4_mark.size()] == IN_LOOPBACKNET
                   : std::memcmp(ip.data(), &in6addr_loopback, ip.size()) == 0;
}

bool Address::shares_network_with(const Address& other) const {
  for (std::size_t bit = 0; bit < prefix && bit < 8 * ip.size(); ++bit) {
    if (((ip[bit / 8] ^ other.ip[bit / 8]) & (0x80 >> bit % 8)) != 0) return false;
  }
  return is_ipv4() == other.is_ipv4();
}

Addresses local_addresses(const std::vector<std::string>& wanted) {
  ifaddrs* first = nullptr;
  checked(::getifaddrs(&first), "list the network interfaces");
  const Owned<ifaddrs, ::freeifaddrs> owner(first);

  std::multimap<int, Address, std::greater<>> by_speed;
  std::vector<std::string> others;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (!is_usable(*entry)) continue;
    const Address address = address_of(*entry);
    const auto names_it = [&](const std::string& word) {
      Address network;
      return word == entry->ifa_name ||
             (network.parse(word) && network.shares_network_with(address));
    };
    if (wanted.empty() || std::ranges::any_of(wanted, names_it)) {
      by_speed.emplace(megabits_of(entry->ifa_name), address);
    } else {
      others.push_back(fmt::format("{} ({})", entry->ifa_name, address.text()));
    }
  }
  if (by_speed.empty() && !wanted.empty()) {
    fail(ErrorCode::invalid_setting,
         "MPRT_TCP_INTERFACE={} names no interface or network that is up. This host has: {}.",
         join(wanted, ","), join(others, ", "));
  }
  Addresses addresses;
  for (const auto& [speed, address] : by_speed) addresses.push_back(address);
  return addresses;
}

Addresses routes(const Addresses& mine, const Addresses& theirs, bool same_host) {
  Addresses loopback, direct, routed;
  for (const Address& address : theirs) {
    const auto is_same = [&](const Address& own) { return own.ip == address.ip; };
    const auto is_near = [&](const Address& own) { return own.shares_network_with(address); };
    if (address.is_loopback()) {
      loopback.push_back(address);
    } else if (!std::ranges::any_of(mine, is_same)) {  // Such as docker0's: it leads back here.
      (std::ranges::any_of(mine, is_near) ? direct : routed).push_back(address);
    }
  }
  direct.insert(direct.end(), routed.begin(), routed.end());
  // A peer with no address of its own can only be on this machine, whatever its host is called.
  if (same_host || direct.empty()) direct.insert(direct.begin(), loopback.begin(), loopback.end());
  return direct;
}

Blob encode(const Addresses& addresses) {
  Blob encoded = blob_of(wire_version);
  for (const std::byte byte : std::as_bytes(std::span(addresses))) encoded.push_back(byte);
  return encoded;
}

Addresses decode(Bytes encoded) {
  if (encoded.size() < sizeof wire_version) fail(ErrorCode::unreachable, "it does not use TCP");
  const auto version = load<std::uint32_t>(encoded.data());
  encoded = encoded.subspan(sizeof version);
  if (version != wire_version || encoded.size() % sizeof(Address) != 0) {
    fail(ErrorCode::unreachable, "it runs another build of mprt (wire version {}, and {} here)",
         version, wire_version);
  }
  Addresses addresses;
  for (; !encoded.empty(); encoded = encoded.subspan(sizeof(Address))) {
    addresses.push_back(load<Address>(encoded.data()));
  }
  return addresses;
}

}  // namespace mprt::btl::tcp
