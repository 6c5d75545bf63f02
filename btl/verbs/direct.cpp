// Handshakes as unreliable datagrams, for a port that librdmacm cannot use: above all InfiniBand
// with no IP address. The queue pair for datagrams is part of the rank's published address.
//
// A request or an accept is repeated until it is answered. A thread replies `heard` at once, and
// leaves the rest to the rank, so that a peer can tell a busy rank from a cut link.
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <mutex>

#include "btl/verbs/background.hpp"
#include "btl/verbs/switchboard.hpp"

namespace mprt::btl::verbs {
namespace {

using Kind = Handshake::Kind;
using State = Opening::State;

constexpr std::uint32_t queue_key = 0x6d70'7274;  // The top bit would make it privileged.
constexpr std::uint32_t depth = 64;
constexpr std::uint8_t max_hops = 64;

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

struct Buffers {
  struct Arrival {
    ibv_grh header;
    Datagram datagram;
  };
  std::array<Arrival, depth> arrivals;
  std::array<Datagram, depth> departures;
};

Route route_between(const RailAddress& from, const Locator& source, const RailAddress& to,
                    const Locator& target) {
  return {target.gid, to.datagram_qp, to.lid, source.gid_index,
          from.needs_global_route || to.needs_global_route};
}

ibv_ah_attr attributes_of(const Route& route, const Port& port) {
  return {.grh = {.dgid = std::bit_cast<ibv_gid>(route.gid),
                  .sgid_index = route.own_gid_index,
                  .hop_limit = max_hops},
          .dlid = route.lid,
          .is_global = route.global,
          .port_num = port.number};
}

/// The queue pair for datagrams. Any thread may send; one at a time may receive.
class Mailbox {
 public:
  explicit Mailbox(Rail& rail) : port_(rail.port()), domain_(rail.domain()) {
    ibv_context* context = port_.context.get();
    ::madvise(memory_.get(), sizeof(Buffers), MADV_DONTFORK);
    region_.reset(require(
        ibv_reg_mr(domain_, memory_.get(), sizeof(Buffers), unsigned{IBV_ACCESS_LOCAL_WRITE}),
        "register buffers for datagrams"));
    channel_.reset(require(ibv_create_comp_channel(context), "create a completion channel"));
    set_nonblocking(channel_->fd);
    const auto create_queue = [&](ibv_comp_channel* channel) {
      return require(ibv_create_cq(context, depth, nullptr, channel, 0),
                     "create a completion queue");
    };
    sent_.reset(create_queue(nullptr));
    received_.reset(create_queue(channel_.get()));
    ibv_qp_init_attr shape{.send_cq = sent_.get(),
                           .recv_cq = received_.get(),
                           .cap = {depth, depth, 1, 1},
                           .qp_type = IBV_QPT_UD,
                           .sq_sig_all = 1};
    queue_pair_.reset(require(ibv_create_qp(domain_, &shape), "create a queue pair for datagrams"));

    const auto enter = [&](ibv_qp_state state, int mask) {
      ibv_qp_attr attributes{.qp_state = state,
                             .qkey = queue_key,
                             .pkey_index = port_.partition,
                             .port_num = port_.number};
      require(ibv_modify_qp(queue_pair_.get(), &attributes, IBV_QP_STATE | mask),
              "set up a queue pair for datagrams");
    };
    enter(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
    for (std::uint32_t i = 0; i < depth; ++i) expect(i);
    enter(IBV_QPS_RTR, 0);
    enter(IBV_QPS_RTS, IBV_QP_SQ_PSN);
    require(ibv_req_notify_cq(received_.get(), 0), "ask for a completion event");
  }

  [[nodiscard]] std::uint32_t number() const { return queue_pair_->qp_num; }
  [[nodiscard]] int descriptor() const { return channel_->fd; }

  /// Drops the datagram if the queue is full, as the network might.
  void send(const Route& route, const Datagram& datagram) {
    const std::lock_guard lock(sending_);
    for (ibv_wc done; poll(sent_.get(), done);) handles_[done.wr_id].reset();
    const auto free = std::find(handles_.begin(), handles_.end(), nullptr);
    if (free == handles_.end()) return;
    const auto index = static_cast<std::size_t>(free - handles_.begin());

    ibv_ah_attr attributes = attributes_of(route, port_);
    Handle handle(
        require(ibv_create_ah(domain_, &attributes), "find a route to " + text_of(route.gid)));
    buffers().departures[index] = datagram;
    ibv_sge entry{address_of(&buffers().departures[index]), sizeof datagram, region_->lkey};
    ibv_send_wr request{.wr_id = index,
                        .sg_list = &entry,
                        .num_sge = 1,
                        .opcode = IBV_WR_SEND,
                        .wr = {.ud = {handle.get(), route.qp_number, queue_key}}};
    ibv_send_wr* refused = nullptr;
    require(ibv_post_send(queue_pair_.get(), &request, &refused), "send a datagram");
    *free = std::move(handle);
  }

  /// To be called when the descriptor is readable.
  void receive(auto take) {
    ibv_cq* queue = nullptr;
    void* unused = nullptr;
    require(ibv_get_cq_event(channel_.get(), &queue, &unused), "read a completion event");
    ibv_ack_cq_events(queue, 1);
    require(ibv_req_notify_cq(queue, 0), "ask for a completion event");
    for (ibv_wc done; poll(queue, done);) {
      if (done.status != IBV_WC_SUCCESS) {
        fail(ErrorCode::transport, "cannot receive a datagram: {}", ibv_wc_status_str(done.status));
      }
      const Datagram datagram = buffers().arrivals[done.wr_id].datagram;
      expect(done.wr_id);
      if (done.byte_len == sizeof(ibv_grh) + sizeof(Datagram)) take(datagram);
    }
  }

 private:
  using Handle = Owned<ibv_ah, ibv_destroy_ah>;

  Buffers& buffers() { return *reinterpret_cast<Buffers*>(memory_.get()); }

  static bool poll(ibv_cq* queue, ibv_wc& done) {
    const int count = ibv_poll_cq(queue, 1, &done);
    if (count < 0) fail(ErrorCode::transport, "cannot poll a completion queue");
    return count == 1;
  }

  void expect(std::uint64_t index) {
    ibv_sge entry{address_of(&buffers().arrivals[index]), sizeof(Buffers::Arrival), region_->lkey};
    ibv_recv_wr request{.wr_id = index, .sg_list = &entry, .num_sge = 1};
    ibv_recv_wr* refused = nullptr;
    require(ibv_post_recv(queue_pair_.get(), &request, &refused), "post a buffer for datagrams");
  }

  const Port& port_;
  ibv_pd* domain_;
  std::mutex sending_;
  Mapping memory_ = map_private(sizeof(Buffers));
  OwnedRegion region_;
  Owned<ibv_comp_channel, ibv_destroy_comp_channel> channel_;
  Owned<ibv_cq, ibv_destroy_cq> sent_;
  Owned<ibv_cq, ibv_destroy_cq> received_;
  std::array<Handle, depth> handles_;
  OwnedQp queue_pair_;
};

class Direct final : public Handshaker {
 public:
  Direct(Rail& rail, Poller& poller)
      : rail_(rail), port_(rail.port()), poller_(poller), mailbox_(rail) {
    RailAddress& address = port_.address;
    address.datagram_qp = mailbox_.number();
    if (address.locator_count != 0) return;
    // Only on RoCE is an IP address known to be this port's without librdmacm.
    for (const Locator& locator : port_.locators) {
      if (address.locator_count == address.locators.size()) break;
      if (address.fabric != Fabric::roce && locator.subnet_bits != 0) continue;
      address.locators[address.locator_count++] = locator;
    }
  }

  void start(Switchboard& switchboard) override {
    switchboard_ = &switchboard;
    identity_ = switchboard.identity();
    watch_ = poller_.watch(listener_.news(), EPOLLIN, [this](std::uint32_t) { handle_news(); });
    listener_.start(mailbox_.descriptor(), [this] { return listen(); });
  }

  void dial(Connection& connection) override {
    create(connection);
    remind(connection);
  }

  void remind(Connection& connection) override {
    const bool calling = connection.opening.caller;
    send(connection, switchboard_->compose(connection, calling ? Kind::request : Kind::accept));
  }

  void hang_up(Connection& /*connection*/) override {}

 private:
  /// Runs on the thread.
  bool listen() {
    try {
      mailbox_.receive([this](const Datagram& datagram) { overhear(datagram); });
      return true;
    } catch (const Error& error) {
      const std::lock_guard lock(mutex_);
      failure_ = error.what();
      listener_.announce();
      return false;
    }
  }

  void overhear(const Datagram& datagram) {
    const Handshake& handshake = datagram.handshake;
    if (!Switchboard::belongs(handshake, identity_)) return;
    {
      const std::lock_guard lock(mutex_);
      std::erase_if(inbox_, [&](const Handshake& earlier) {
        return earlier.from == handshake.from && earlier.kind == handshake.kind &&
               earlier.attempt == handshake.attempt;
      });
      inbox_.push_back(handshake);
      listener_.announce();
    }
    if (handshake.kind != Kind::request && handshake.kind != Kind::accept) return;
    try {
      mailbox_.send(datagram.way_back, {reply_to(handshake, Kind::heard), {}});
    } catch (const Error&) {
      // As good as lost on the way. The rank's own answer will report a lasting fault.
    }
  }

  [[nodiscard]] Handshake reply_to(const Handshake& handshake, Kind kind) const {
    Handshake reply = identity_;
    reply.kind = kind;
    reply.pair = handshake.pair;
    reply.attempt = handshake.attempt;
    reply.to = handshake.from;
    return reply;
  }

  void handle_news() {
    std::vector<Handshake> arrived;
    std::string failure;
    {
      const std::lock_guard lock(mutex_);
      listener_.acknowledge();
      arrived.swap(inbox_);
      failure.swap(failure_);
    }
    if (!failure.empty()) return rail_.on_fault(failure);
    for (const Handshake& handshake : arrived) {
      Connection* connection = switchboard_->find(handshake, *this);
      if (connection == nullptr || connection->opening.state == State::open) continue;
      switchboard_->attempt(*connection, [&] { handle(*connection, handshake); });
    }
  }

  void handle(Connection& connection, const Handshake& handshake) {
    const Opening& opening = connection.opening;
    const Kind kind = handshake.kind;
    const bool current = opening.state == State::dialing && handshake.attempt == opening.attempt;
    if (opening.state == State::failed) {
      if (kind == Kind::request || kind == Kind::accept) {
        send(connection, reply_to(handshake, Kind::refused));
      }
    } else if (kind == Kind::request) {
      answer(connection, handshake);
    } else if (kind == Kind::accept && current) {
      join(connection, handshake);
      switchboard_->accepted(connection, handshake);
    } else if (kind == Kind::refused || (kind == Kind::crossed && current)) {
      switchboard_->declined(connection, kind);
    }
  }

  void answer(Connection& connection, const Handshake& request) {
    const Opening& opening = connection.opening;
    if (opening.state == State::accepting && request.attempt == opening.remote_attempt) {
      return remind(connection);
    }
    const Kind verdict = switchboard_->judge(connection, request);
    if (verdict != Kind::accept) return send(connection, reply_to(request, verdict));
    create(connection);
    join(connection, request);
    remind(connection);
  }

  [[nodiscard]] Route route_of(const Connection& connection) const {
    const Pairing& pairing = connection.pairing;
    return route_between(port_.address, pairing.local, connection.remote, pairing.remote);
  }

  void send(const Connection& connection, const Handshake& handshake) {
    const Pairing& pairing = connection.pairing;
    const Route back =
        route_between(connection.remote, pairing.remote, port_.address, pairing.local);
    mailbox_.send(route_of(connection), {handshake, back});
  }

  void create(Connection& connection) const {
    connection.create(
        {.qp_state = IBV_QPS_INIT, .pkey_index = port_.partition, .port_num = port_.number},
        IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
  }

  void join(Connection& connection, const Handshake& theirs) const {
    connection.modify({.qp_state = IBV_QPS_RTR,
                       .path_mtu = IBV_MTU_4096,
                       .rq_psn = theirs.first_packet_number,
                       .dest_qp_num = theirs.qp_number,
                       .ah_attr = attributes_of(route_of(connection), port_)},
                      IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN);
    connection.modify({.qp_state = IBV_QPS_RTS, .sq_psn = connection.opening.first_packet_number},
                      IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                          IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC);
  }

  Rail& rail_;
  Port& port_;
  Poller& poller_;
  Switchboard* switchboard_ = nullptr;
  Handshake identity_;
  Mailbox mailbox_;
  std::mutex mutex_;  // Guards the next two.
  std::vector<Handshake> inbox_;
  std::string failure_;
  Background listener_;
  Poller::Watch watch_;
};

}  // namespace

std::unique_ptr<Handshaker> open_direct(Rail& rail, Poller& poller) {
  return std::make_unique<Direct>(rail, poller);
}

}  // namespace mprt::btl::verbs
