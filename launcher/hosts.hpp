// Host lists and host files.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.hpp"
#include "base/host.hpp"

namespace mprt::launcher {

inline constexpr std::size_t max_host_file_size = 1 * MiB;

struct Host {
  std::string name;  // Can be taken for neither an option nor a command.
  std::uint32_t slots = 1;
  bool operator==(const Host&) const = default;
};
using Hosts = std::vector<Host>;

/// Reads "a:2,b".
Hosts parse_host_list(std::string_view text);
/// Reads lines of "host", "host:2" or "host slots=2". Errors begin with `file` and the line.
Hosts parse_host_file(std::string_view text, const std::string& file);
Hosts read_host_file(const std::string& file);

/// Adds up the slots of each host, in order of first mention. All names of this host become one.
Hosts merge_repeats(const Hosts& hosts);
std::size_t total_slots(const Hosts& hosts);

}  // namespace mprt::launcher
