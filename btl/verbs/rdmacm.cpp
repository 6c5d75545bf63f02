// Handshakes through librdmacm, which finds the route from IP addresses.
//
// The queue pairs are not librdmacm's: they belong to the rail's own context, and are taken through
// their states here, so that Connection::modify() can lower the MTU and set the timers.
#include <netinet/in.h>
#include <rdma/rdma_cma.h>

#include "btl/verbs/switchboard.hpp"

namespace mprt::btl::verbs {
namespace {

using Kind = Handshake::Kind;
using State = Opening::State;
using Id = Owned<rdma_cm_id, rdma_destroy_id>;

constexpr int resolve_milliseconds = 5000;
constexpr int backlog = 1024;
/// InfiniBand's reason for a rejection that comes from the program, or from a full backlog.
constexpr int consumer_rejection = 28;

/// A copy, since an id cannot be destroyed until its events are acknowledged.
struct Event {
  rdma_cm_id* id;
  rdma_cm_event_type type;
  int status;
  Handshake handshake;
};

class Rdmacm final : public Handshaker {
 public:
  Rdmacm(Rail& rail, Poller& poller)
      : rail_(rail),
        poller_(poller),
        channel_(require(rdma_create_event_channel(), "open librdmacm")) {
    set_nonblocking(channel_->fd);
    std::vector<Locator> usable;
    RailAddress& address = rail.port().address;
    for (Locator locator : rail.port().locators) {
      if (usable.size() == address.locators.size() || locator.subnet_bits == 0) continue;
      if (listen(locator)) usable.push_back(locator);
    }
    if (usable.empty()) fail(ErrorCode::transport, "it has no IP address that librdmacm can use");
    std::copy(usable.begin(), usable.end(), address.locators.begin());
    address.locator_count = static_cast<std::uint16_t>(usable.size());
  }

  void start(Switchboard& switchboard) override {
    switchboard_ = &switchboard;
    watch_ = poller_.watch(channel_->fd, EPOLLIN, [this](std::uint32_t) {
      while (const auto event = next_event()) handle(*event);
    });
  }

  void dial(Connection& connection) override {
    calls_[&connection].call = resolve(connection, connection.pairing.remote.listener);
  }

  /// The kernel repeats a lost message itself. What remains is to tell a busy peer from a cut link:
  /// a call to its closed port is rejected by its kernel, whatever the process is doing.
  void remind(Connection& connection) override {
    Id& probe = calls_[&connection].probe.id;
    if (probe || connection.opening.silence < switchboard_->patience() / 4) return;
    probe = resolve(connection, connection.pairing.remote.closed_port);
  }

  void hang_up(Connection& connection) override { calls_.erase(&connection); }

 private:
  struct Probe {
    OwnedQp queue_pair;
    Id id;

    void end() {
      id.reset();
      queue_pair.reset();
    }
  };

  struct Calls {
    Id call;
    Probe probe;
  };

  Id create_id(Connection* connection) {
    rdma_cm_id* id = nullptr;
    require(rdma_create_id(channel_.get(), &id, connection, RDMA_PS_TCP), "create a librdmacm id");
    return Id(id);
  }

  [[nodiscard]] bool is_on_rail(const rdma_cm_id& id) const {
    const Port& port = rail_.port();
    return id.verbs != nullptr && id.port_num == port.number &&
           std::string_view(id.verbs->device->name) == port.context->device->name;
  }

  bool listen(Locator& locator) {
    std::array<Id, 2> ids;
    for (Id& id : ids) {
      id = create_id(nullptr);
      if (rdma_bind_addr(id.get(), SocketAddress(locator.ip).get()) != 0 || !is_on_rail(*id)) {
        return false;
      }
    }
    require(rdma_listen(ids[0].get(), backlog), "listen for connections");
    locator.listener = ntohs(rdma_get_src_port(ids[0].get()));
    locator.closed_port = ntohs(rdma_get_src_port(ids[1].get()));
    for (Id& id : ids) bound_.push_back(std::move(id));
    return true;
  }

  Id resolve(Connection& connection, std::uint16_t port) {
    Id id = create_id(&connection);
    const Pairing& pairing = connection.pairing;
    require(rdma_resolve_addr(id.get(), SocketAddress(pairing.local.ip).get(),
                              SocketAddress(pairing.remote.ip, port).get(), resolve_milliseconds),
            "find a route to " + text_of(pairing.remote.ip));
    return id;
  }

  std::optional<Event> next_event() {
    rdma_cm_event* raw = nullptr;
    if (rdma_get_cm_event(channel_.get(), &raw) != 0) {
      if (errno != EAGAIN) require(-1, "read a connection event of " + rail_.name());
      return std::nullopt;
    }
    Event event{raw->id, raw->event, raw->status, {}};
    const rdma_conn_param& sent = raw->param.conn;
    if (sent.private_data != nullptr && sent.private_data_len >= sizeof(Handshake)) {
      event.handshake = load<Handshake>(static_cast<const std::byte*>(sent.private_data));
    }
    rdma_ack_cm_event(raw);
    return event;
  }

  void handle(const Event& event) {
    if (event.type == RDMA_CM_EVENT_CONNECT_REQUEST) return answer(Id(event.id), event.handshake);
    auto* connection = static_cast<Connection*>(event.id->context);
    if (connection == nullptr) return;  // The rail hears of a removed device by its own event.

    Probe& probe = calls_[connection].probe;
    if (connection->opening.state == State::open) {
      if (event.id == probe.id.get()) return probe.end();
      // A callee that leaves before its kernel has seen the handshake's end sends a rejection.
      if (event.type == RDMA_CM_EVENT_DISCONNECTED || event.type == RDMA_CM_EVENT_REJECTED) {
        switchboard_->hung_up(*connection);
      }
      return;
    }
    switchboard_->attempt(*connection, [&] {
      if (event.type == RDMA_CM_EVENT_ADDR_RESOLVED) {
        require(rdma_resolve_route(event.id, resolve_milliseconds), "resolve a route");
      } else if (event.id == probe.id.get()) {
        advance_probe(*connection, event, probe);
      } else {
        advance_call(*connection, event);
      }
    });
  }

  void advance_probe(Connection& connection, const Event& event, Probe& probe) {
    if (event.type == RDMA_CM_EVENT_ROUTE_RESOLVED) {
      probe.queue_pair = rail_.create_queue_pair();  // iWARP wants one even for this.
      rdma_conn_param terms{.qp_num = probe.queue_pair->qp_num};
      return require(rdma_connect(event.id, &terms), "probe the peer's host");
    }
    if (event.type == RDMA_CM_EVENT_REJECTED) connection.opening.silence = {};
    probe.end();
  }

  void advance_call(Connection& connection, const Event& event) {
    switch (event.type) {
      case RDMA_CM_EVENT_ROUTE_RESOLVED: {
        advance(connection, event.id, IBV_QPS_INIT);
        const Handshake request = switchboard_->compose(connection, Kind::request);
        rdma_conn_param terms = terms_of(connection, request);
        return require(rdma_connect(event.id, &terms), "request a connection");
      }
      case RDMA_CM_EVENT_CONNECT_RESPONSE:
        advance(connection, event.id, IBV_QPS_RTR);
        advance(connection, event.id, IBV_QPS_RTS);
        require(rdma_establish(event.id), "establish a connection");
        [[fallthrough]];
      case RDMA_CM_EVENT_ESTABLISHED:  // On iWARP, the kernel has done the above.
        if (connection.opening.state != State::dialing) return;
        if (switchboard_->find(event.handshake, *this) != &connection) {
          fail(ErrorCode::transport, "the answer came from outside this job");
        }
        return switchboard_->accepted(connection, event.handshake);
      case RDMA_CM_EVENT_REJECTED:
        if (event.handshake.kind == Kind::none && event.status != consumer_rejection) break;
        return switchboard_->declined(connection, event.handshake.kind);
      case RDMA_CM_EVENT_ROUTE_ERROR:  // The subnet manager may be busy.
      case RDMA_CM_EVENT_UNREACHABLE:
      case RDMA_CM_EVENT_CONNECT_ERROR:
        if (event.status != -ETIMEDOUT) break;
        return switchboard_->retry(connection);
      case RDMA_CM_EVENT_ADDR_CHANGE:
      case RDMA_CM_EVENT_TIMEWAIT_EXIT:
        return;
      default:
        break;
    }
    fail(ErrorCode::transport, "cannot connect to {}: {} ({})",
         text_of(connection.pairing.remote.ip),
         event.status < 0 ? errno_text(-event.status) : fmt::format("status {}", event.status),
         rdma_event_str(event.type));
  }

  void answer(Id id, const Handshake& request) {
    const bool plausible = request.kind == Kind::request && is_on_rail(*id);
    Connection* connection = plausible ? switchboard_->find(request, *this) : nullptr;
    const Kind verdict = connection ? switchboard_->judge(*connection, request) : Kind::refused;
    if (verdict != Kind::accept) {
      // Says nothing of this job. If it fails, destroying the id rejects the request all the same.
      const Handshake refusal{.kind = verdict};
      rdma_reject(id.get(), &refusal, sizeof refusal);
      return;
    }
    id->context = connection;
    rdma_cm_id* call = (calls_[connection].call = std::move(id)).get();
    switchboard_->attempt(*connection, [&] {
      for (const auto state : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
        advance(*connection, call, state);
      }
      const Handshake accept = switchboard_->compose(*connection, Kind::accept);
      rdma_conn_param terms = terms_of(*connection, accept);
      require(rdma_accept(call, &terms), "accept a connection");
    });
  }

  static void advance(Connection& connection, rdma_cm_id* id, ibv_qp_state state) {
    ibv_qp_attr attributes{.qp_state = state};
    int mask = 0;
    require(rdma_init_qp_attr(id, &attributes, &mask), "learn the route's attributes");
    if (state == IBV_QPS_INIT) return connection.create(attributes, mask);
    connection.modify(attributes, mask);
  }

  [[nodiscard]] rdma_conn_param terms_of(const Connection& connection,
                                         const Handshake& handshake) const {
    return {.private_data = &handshake,
            .private_data_len = sizeof handshake,
            .responder_resources = connection.reads_served(),
            .initiator_depth = connection.reads_issued(),
            .retry_count = transport_retries,
            .rnr_retry_count = retry_for_ever,
            .srq = rail_.shares_receives(),
            .qp_num = connection.qp_number()};
  }

  Rail& rail_;
  Poller& poller_;
  Switchboard* switchboard_ = nullptr;
  Owned<rdma_event_channel, rdma_destroy_event_channel> channel_;
  std::vector<Id> bound_;
  std::unordered_map<Connection*, Calls> calls_;
  Poller::Watch watch_;
};

}  // namespace

std::unique_ptr<Handshaker> open_rdmacm(Rail& rail, Poller& poller) {
  return std::make_unique<Rdmacm>(rail, poller);
}

}  // namespace mprt::btl::verbs
