// A rail's queue pair for unreliable datagrams, which carry the direct connector's handshakes.
#pragma once

#include <functional>
#include <mutex>

#include "btl/verbs/switchboard.hpp"

namespace mprt::btl::verbs {

/// From one port to another.
struct Route {
  Gid gid{};
  std::uint32_t qp_number = 0;
  std::uint16_t lid = 0;
  std::uint8_t own_gid_index = 0;
  bool global = false;
};

struct Datagram {
  Handshake handshake;
  Route way_back;
};

ibv_ah_attr attributes_of(const Route& route, const Port& port);

/// Any thread may send; one at a time may receive.
class Mailbox {
 public:
  explicit Mailbox(Rail& rail);

  [[nodiscard]] std::uint32_t number() const { return queue_pair_->qp_num; }
  [[nodiscard]] int descriptor() const { return channel_->fd; }

  /// Drops the datagram if the queue is full, as the network might.
  void send(const Route& route, const Datagram& datagram);
  /// To be called when the descriptor is readable.
  void receive(const std::function<void(const Datagram&)>& take);

 private:
  using Handle = Owned<ibv_ah, ibv_destroy_ah>;
  static constexpr std::uint32_t depth = 64;

  struct Buffers {
    struct Arrival {
      ibv_grh header;
      Datagram datagram;
    };
    std::array<Arrival, depth> arrivals;
    std::array<Datagram, depth> departures;
  };

  Buffers& buffers() { return *reinterpret_cast<Buffers*>(memory_.get()); }
  void expect(std::uint64_t index);

  const Port& port_;
  ibv_pd* domain_;
  std::mutex sending_;
  Mapping memory_;
  OwnedRegion region_;
  Owned<ibv_comp_channel, ibv_destroy_comp_channel> channel_;
  Owned<ibv_cq, ibv_destroy_cq> sent_;
  Owned<ibv_cq, ibv_destroy_cq> received_;
  std::array<Handle, depth> handles_;
  OwnedQp queue_pair_;
};

}  // namespace mprt::btl::verbs
