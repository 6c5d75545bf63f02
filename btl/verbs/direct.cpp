// Handshakes as unreliable datagrams, for a port that librdmacm cannot use: above all InfiniBand
// with no IP address. The queue pair for datagrams is part of the rank's published address.
//
// A request or an accept is repeated until it is answered. A thread replies `heard` at once, and
// leaves the rest to the rank, so that a peer can tell a busy rank from a cut link.

#include <mutex>

#include "btl/verbs/background.hpp"
#include "btl/verbs/mailbox.hpp"

namespace mprt::btl::verbs {
namespace {

using Kind = Handshake::Kind;
using State = Opening::State;

Route route_between(const RailAddress& from, const Locator& source, const RailAddress& to,
                    const Locator& target) {
  return {target.gid, to.datagram_qp, to.lid, source.gid_index,
          from.needs_global_route || to.needs_global_route};
}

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
