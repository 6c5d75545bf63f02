#include "btl/verbs/address.hpp"

#include <algorithm>

namespace mprt::btl::verbs {
namespace {

constexpr std::size_t gid_subnet_bits = 64;

/// Members are in order of importance.
struct Merit {
  bool unrouted = false;
  bool same_ip_subnet = false;
  bool same_name = false;  // Sites cable ports of one name to one fabric.

  auto operator<=>(const Merit&) const = default;
};

struct Option {
  Merit merit;
  Pairing pairing;
};

std::optional<Option> judge(const RailAddress& ours, const RailAddress& theirs, Pairing pairing) {
  if (ours.fabric != theirs.fabric) return std::nullopt;
  const Locator& a = pairing.local;
  const Locator& b = pairing.remote;
  const bool infiniband = ours.fabric == Fabric::infiniband;
  const bool same_gid_subnet = infiniband && same_leading_bits(a.gid, b.gid, gid_subnet_bits);
  const bool same_ip_subnet = a.subnet_bits != 0 && a.subnet_bits == b.subnet_bits &&
                              same_leading_bits(a.ip, b.ip, a.subnet_bits);
  const bool gids_match =
      infiniband ? same_gid_subnet : a.gid_type == b.gid_type && is_ipv4(a.gid) == is_ipv4(b.gid);

  const bool by_datagram = ours.datagram_qp != 0 && theirs.datagram_qp != 0 && gids_match;
  const bool by_rdmacm = a.listener != 0 && b.listener != 0 && is_ipv4(a.ip) == is_ipv4(b.ip);
  if (!by_datagram && !by_rdmacm) return std::nullopt;
  pairing.direct = by_datagram && !(by_rdmacm && same_ip_subnet);
  return Option{{same_gid_subnet || same_ip_subnet, same_ip_subnet, ours.name == theirs.name},
                pairing};
}

std::span<const Locator> locators_of(const RailAddress& rail) {
  return {rail.locators.data(), std::min<std::size_t>(rail.locator_count, rail.locators.size())};
}

std::vector<Option> options_between(std::span<const RailAddress> ours,
                                    std::span<const RailAddress> theirs) {
  std::vector<Option> options;
  for (std::size_t i = 0; i < ours.size(); ++i) {
    for (std::size_t j = 0; j < theirs.size(); ++j) {
      for (const Locator& local : locators_of(ours[i])) {
        for (const Locator& remote : locators_of(theirs[j])) {
          if (const auto option = judge(ours[i], theirs[j], {i, j, local, remote})) {
            options.push_back(*option);
          }
        }
      }
    }
  }
  return options;
}

}  // namespace

std::vector<Pairing> pair_rails(std::span<const RailAddress> ours,
                                std::span<const RailAddress> theirs, bool lower) {
  std::vector<Option> options =
      lower ? options_between(ours, theirs) : options_between(theirs, ours);
  std::stable_sort(options.begin(), options.end(),
                   [](const Option& a, const Option& b) { return a.merit > b.merit; });

  std::vector<Pairing> pairs;
  for (auto [merit, pairing] : options) {
    // A route between subnets may not exist, and finding that out takes time.
    if (merit.unrouted != options.front().merit.unrouted) break;
    if (!lower) {
      std::swap(pairing.rail, pairing.remote_rail);
      std::swap(pairing.local, pairing.remote);
    }
    const auto clashes = [&next = pairing](const Pairing& taken) {
      return taken.rail == next.rail || taken.remote_rail == next.remote_rail;
    };
    if (std::none_of(pairs.begin(), pairs.end(), clashes)) pairs.push_back(pairing);
  }
  return pairs;
}

}  // namespace mprt::btl::verbs
