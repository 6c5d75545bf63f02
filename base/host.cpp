#include "base/host.hpp"

#include <sched.h>
#include <unistd.h>

#include <array>
#include <climits>

namespace mprt {

std::string own_host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  ::gethostname(name.data(), name.size() - 1);
  return name.data();
}

Cpus allowed_cpus() {
  std::array<cpu_set_t, max_cpus / CPU_SETSIZE> mask{};
  const bool known = ::sched_getaffinity(0, sizeof mask, mask.data()) == 0;
  const long count = known ? max_cpus : ::sysconf(_SC_NPROCESSORS_ONLN);
  Cpus cpus;
  for (unsigned cpu = 0; cpu < count; ++cpu) {
    if (!known || CPU_ISSET_S(cpu, sizeof mask, mask.data())) cpus.push_back(cpu);
  }
  return cpus;
}

}  // namespace mprt
