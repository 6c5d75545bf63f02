#include "btl/verbs/port.hpp"

#include <hwloc.h>
#include <hwloc/linux.h>
#include <netinet/in.h>

#include <algorithm>
#include <bit>
#include <tuple>

#include "base/host.hpp"
#include "base/text.hpp"

namespace mprt::btl::verbs {
namespace {

/// A scatter entry's length has 31 bits, though some iWARP drivers claim 32.
constexpr std::uint32_t max_entry_size = 2 * GiB - 1;
constexpr int max_read_depth = 16;

/// Two limited members of a partition cannot talk to each other, and in clouds index 0 is such.
std::uint16_t first_full_partition(const Port& port, std::uint16_t table_size) {
  for (std::uint16_t index = 0; index < table_size; ++index) {
    std::uint16_t key = 0;
    require(ibv_query_pkey(port.context.get(), port.number, index, &key), "read the P_Key table");
    if (ntohs(key) > 0x8000) return index;
  }
  return 0;
}

double gigabits_of(const ibv_port_attr& port) {
  // Each attribute has one bit set, whose position indexes its table.
  constexpr std::array widths{1, 4, 8, 12, 2};
  constexpr std::array speeds{2.5, 5.0, 10.0, 10.0, 14.0, 25.0, 50.0, 100.0};
  const auto width = static_cast<std::size_t>(std::countr_zero(port.active_width));
  const auto speed = static_cast<std::size_t>(std::countr_zero(port.active_speed));
  return width < widths.size() && speed < speeds.size() ? widths[width] * speeds[speed] : 0;
}

/// Reads the one file that hwloc would, and so spares every rank a scan of the PCI bus.
bool is_near(const ibv_device& device) {
  const Owned<hwloc_bitmap_s, hwloc_bitmap_free> local(hwloc_bitmap_alloc());
  const std::string path = std::string(device.ibdev_path) + "/device/local_cpus";
  if (!local || hwloc_linux_read_path_as_cpumask(path.c_str(), local.get()) != 0) return true;
  return std::ranges::any_of(allowed_cpus(),
                             [&](unsigned cpu) { return hwloc_bitmap_isset(local.get(), cpu); });
}

void describe(Port& port, const ibv_port_attr& attributes, const Settings& settings) {
  const ibv_device& device = *port.context->device;
  RailAddress& address = port.address;
  address.fabric = device.transport_type == IBV_TRANSPORT_IWARP       ? Fabric::iwarp
                   : attributes.link_layer == IBV_LINK_LAYER_ETHERNET ? Fabric::roce
                                                                      : Fabric::infiniband;
  port.report.name.copy(address.name.data(), address.name.size());
  address.max_message = static_cast<std::uint32_t>(std::min<std::uint64_t>(
      {attributes.max_msg_sz, max_entry_size,
       settings.max_message_size == 0 ? UINT64_MAX : settings.max_message_size}));
  address.lid = attributes.lid;
  address.mtu = attributes.active_mtu;
  const auto depth = [](int most) {
    return static_cast<std::uint8_t>(std::clamp(most, 0, max_read_depth));
  };
  address.reads_issued = depth(port.device.max_qp_init_rd_atom);
  address.reads_served = depth(port.device.max_qp_rd_atom);
  address.needs_global_route =
      address.fabric == Fabric::roce || (attributes.flags & IBV_QPF_GRH_REQUIRED) != 0;

  PortReport& report = port.report;
  report.fabric = std::array{"InfiniBand", "RoCE", "iWARP"}.at(std::size_t(address.fabric));
  report.state = ibv_port_state_str(attributes.state);
  const bool known_mtu = address.mtu >= IBV_MTU_256 && address.mtu <= IBV_MTU_4096;
  report.mtu = known_mtu ? 128U << address.mtu : 0;
  report.max_message_size = attributes.max_msg_sz;
  report.gigabits = gigabits_of(attributes);
  report.near = is_near(device);
}

/// Returns why the port is of no use, if that is no fault. Throws for a fault.
std::string judge(Port& port, const Settings& settings) {
  require(ibv_query_device(port.context.get(), &port.device), "query the device");
  ibv_port_attr attributes{};
  require(ibv_query_port(port.context.get(), port.number, &attributes), "query the port");
  describe(port, attributes, settings);

  const ibv_transport_type transport = port.context->device->transport_type;
  if (transport != IBV_TRANSPORT_IB && transport != IBV_TRANSPORT_IWARP) {
    return "it has no reliable connections";
  }
  if (attributes.state != IBV_PORT_ACTIVE) {
    return attributes.state == IBV_PORT_INIT ? "no subnet manager has brought its link up"
                                             : "its link is down";
  }
  if (attributes.max_msg_sz < min_message_size) {
    fail(ErrorCode::transport, "it reports a max_msg_sz of {}", attributes.max_msg_sz);
  }
  if (port.report.mtu == 0) {
    fail(ErrorCode::transport, "it reports the unknown MTU code {}", port.address.mtu);
  }

  port.locators = find_locators(port, attributes.gid_tbl_len, settings.gid_index);
  if (port.locators.empty() || port.locators[0].gid == Gid{}) {
    if (!settings.gid_index) fail(ErrorCode::transport, "it has no GID");
    fail(ErrorCode::transport, "it has no GID at index {}, which MPRT_VERBS_GID_INDEX asks for",
         *settings.gid_index);
  }
  port.report.gid = text_of(port.locators[0].gid);
  port.report.gid_index = port.locators[0].gid_index;
  if (port.address.fabric == Fabric::infiniband) {
    port.partition = first_full_partition(port, attributes.pkey_tbl_len);
  }
  return {};
}

/// Each port gets a context of its own, so that it shares no event queue with another.
void add_ports(ibv_device* device, const Settings& settings, std::vector<Port>& ports) {
  for (int number = 1, count = 1; number <= count; ++number) {
    Port& port = ports.emplace_back();
    PortReport& report = port.report;
    port.number = static_cast<std::uint8_t>(number);
    report.name = ibv_get_device_name(device);
    try {
      port.context.reset(require(ibv_open_device(device), "open the device"));
      report.name += fmt::format(":{}", number);
      report.passed_over = judge(port, settings);
    } catch (const Error& error) {
      report.passed_over = error.what();
      report.faulty = true;
    }
    count = std::max<int>(count, port.device.phys_port_cnt);

    const auto means_it = [&](const std::string& choice) { return names(choice, report); };
    const auto& chosen = settings.devices;
    if (!chosen.empty() && std::none_of(chosen.begin(), chosen.end(), means_it)) {
      report.passed_over = "MPRT_VERBS_DEVICE does not name it";
      report.faulty = false;
    }
  }
}

}  // namespace

std::vector<Port> find_ports(const Settings& settings) {
  int count = 0;
  const Owned<ibv_device*, ibv_free_device_list> devices(ibv_get_device_list(&count));
  if (!devices && errno == ENOSYS) return {};  // The kernel has no RDMA.
  require(devices.get(), "list the RDMA devices");

  std::vector<Port> ports;
  for (int i = 0; i < count; ++i) add_ports(devices.get()[i], settings, ports);

  double fastest = 0;
  for (const Port& port : ports) {
    if (port.report.passed_over.empty()) fastest = std::max(fastest, port.report.gigabits);
  }
  const auto demerit = [fastest](const Port& port) {
    const PortReport& report = port.report;
    return std::tuple(!report.passed_over.empty(), report.gigabits < fastest / 2, !report.near,
                      -report.gigabits, report.name);
  };
  std::sort(ports.begin(), ports.end(),
            [&](const Port& a, const Port& b) { return demerit(a) < demerit(b); });
  return ports;
}

bool names(const std::string& choice, const PortReport& port) {
  return choice == port.name || port.name.starts_with(choice + ':') ||
         choice.starts_with(port.name + ':');
}

}  // namespace mprt::btl::verbs
