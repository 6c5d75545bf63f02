// Choosing the ports to use, and opening them.
#pragma once

#include "btl/verbs/switchboard.hpp"

namespace mprt::btl::verbs {

struct Choice {
  std::vector<Station> stations;  // Best first.
  std::vector<PortReport> ports;  // Those in use and those passed over.
  std::optional<std::uint64_t> lock_limit;

  [[nodiscard]] std::vector<Rail*> rails() const;
};

/// A port that fails to open is passed over for the next.
Choice open_stations(const Settings& settings, int job_size, Poller& poller);

}  // namespace mprt::btl::verbs
