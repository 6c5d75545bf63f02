#include "base/ip.hpp"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <span>

#include "base/descriptor.hpp"
#include "base/error.hpp"

namespace mprt {
namespace {

constexpr Ip ipv4_mark{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
constexpr std::size_t ipv4_start = 12;

std::uint16_t prefix_of(const sockaddr* mask) {
  int host_bits = 0;
  if (mask != nullptr) {
    const Ip bits = ip_of(*mask);
    for (const std::uint8_t octet : std::span(bits).subspan(is_ipv4(bits) ? ipv4_start : 0)) {
      host_bits += 8 - std::popcount(octet);
    }
  }
  return static_cast<std::uint16_t>(128 - host_bits);
}

}  // namespace

Ip ip_of(const sockaddr& native) {
  if (native.sa_family == AF_INET6) {
    return std::bit_cast<Ip>(reinterpret_cast<const sockaddr_in6&>(native).sin6_addr);
  }
  Ip ip = ipv4_mark;
  std::memcpy(&ip[ipv4_start], &reinterpret_cast<const sockaddr_in&>(native).sin_addr,
              sizeof(in_addr));
  return ip;
}

std::string text_of(const Ip& ip) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  return is_ipv4(ip) ? ::inet_ntop(AF_INET, &ip[ipv4_start], text.data(), text.size())
                     : ::inet_ntop(AF_INET6, ip.data(), text.data(), text.size());
}

bool is_ipv4(const Ip& ip) { return same_leading_bits(ip, ipv4_mark, 8 * ipv4_start); }

bool is_loopback(const Ip& ip) {
  return is_ipv4(ip) ? ip[ipv4_start] == IN_LOOPBACKNET : ip == std::bit_cast<Ip>(in6addr_loopback);
}

bool is_link_local(const Ip& ip) { return same_leading_bits(ip, {0xfe, 0x80}, 10); }

bool same_leading_bits(const Ip& one, const Ip& other, std::size_t bits) {
  for (std::size_t bit = 0; bit < std::min(bits, 8 * one.size()); ++bit) {
    if (((one[bit / 8] ^ other[bit / 8]) & (0x80 >> bit % 8)) != 0) return false;
  }
  return true;
}

SocketAddress::SocketAddress(const Ip& ip, std::uint16_t port) {
  if (is_ipv4(ip)) {
    address_.v4 = {.sin_family = AF_INET, .sin_port = htons(port)};
    std::memcpy(&address_.v4.sin_addr, &ip[ipv4_start], sizeof(in_addr));
    size_ = sizeof(sockaddr_in);
  } else {
    address_.v6 = {AF_INET6, htons(port), 0, std::bit_cast<in6_addr>(ip)};
  }
}

std::vector<InterfaceAddress> interface_addresses() {
  ifaddrs* first = nullptr;
  checked(::getifaddrs(&first), "list the network interfaces");
  const Owned<ifaddrs, ::freeifaddrs> owner(first);
  std::vector<InterfaceAddress> found;
  for (const ifaddrs* each = first; each != nullptr; each = each->ifa_next) {
    const int family = each->ifa_addr != nullptr ? each->ifa_addr->sa_family : AF_UNSPEC;
    if (family != AF_INET && family != AF_INET6) continue;
    found.push_back({each->ifa_name, ip_of(*each->ifa_addr), prefix_of(each->ifa_netmask),
                     (each->ifa_flags & IFF_UP) != 0, (each->ifa_flags & IFF_LOOPBACK) != 0});
  }
  return found;
}

}  // namespace mprt
