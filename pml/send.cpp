// Sends that the lane does not take at once, and the backlog in which they wait.
#include <algorithm>

#include "base/error.hpp"
#include "pml/pml.hpp"

namespace mprt::pml {

Request& Pml::start_send(Peer& to, Envelope envelope, const Buffer& buffer) {
  Request& request = start(Request::Role::send, buffer);
  request.envelope = envelope;
  request.size = buffer.size;
  request.peer = &to;
  return request;
}

// A rank that only sends never polls, and would not see the credit that has come back. It may lie
// behind other messages, and a BTL need not look at every lane in every poll.
void Pml::collect_credit(const Peer& from, std::uint64_t wanted) try {
  constexpr int most_polls = 10'000;
  constexpr int empty_polls = 8;
  for (int polls = 0, empty = 0; from.credit_ < wanted && polls < most_polls && empty < empty_polls;
       ++polls) {
    empty = router_.poll() ? 0 : empty + 1;
  }
} catch (const Error& error) {
  throw Error(ErrorCode::transport, error.what());  // Not this send's fault, and not survivable.
}

Request* Pml::send_slowly(Peer& to, Envelope envelope, const Buffer& buffer, Mode mode) {
  const bool small = buffer.size <= to.eager_limit_;
  const bool eager = small && mode != Mode::synchronous;
  const std::uint64_t cost = buffer.size + Message::overhead;
  if (eager) collect_credit(to, cost);

  const bool at_once = eager && cost <= to.credit_;
  if (monitor_ != nullptr) monitor_->sending(to.rank_, envelope, buffer.size, at_once);
  if (at_once) {
    to.credit_ -= cost;
    Request& request = queue_eager(to, envelope, buffer, 0);
    to.flush();
    return &request;
  }
  Request& request = start_send(to, envelope, buffer);
  const bool attended = mode == Mode::blocking && settings_.rendezvous == Protocol::automatic &&
                        buffer.size <= to.endpoint().limits().attended_size;
  const bool wants_rdma = buffer.contiguous() && !attended && (!small || buffer.size > 32 * KiB);
  rendezvous_.offer(to, request, {.wants_rdma = wants_rdma, .starved = eager});
  return &request;
}

Request& Pml::queue_eager(Peer& to, Envelope envelope, const Buffer& buffer, std::uint64_t taken) {
  Request& request = start_send(to, envelope, buffer);
  request.state = Request::State::moving;
  const wire::PackedEager header = wire::pack_eager(envelope, buffer.size);
  Peer::advance(to.enqueue(bytes_of(header), &request, 0, buffer.size), taken);
  return request;
}

Peer::Peer(Pml& pml, Rank rank, btl::Endpoint& endpoint, std::uint64_t allowance)
    : pml_(pml), credit_(allowance), allowance_(allowance), tally_{allowance}, rank_(rank) {
  reroute(endpoint);
}

void Peer::reroute(btl::Endpoint& endpoint) {
  if (attached_ == endpoint_) attached_ = nullptr;
  endpoint_ = &endpoint;
  eager_limit_ = std::min(pml_.settings_.eager_limit.value_or(endpoint.limits().eager_size),
                          wire::Eager::max_size);
  fast_below_ = pml_.monitor_ == nullptr ? eager_limit_ + 1 : 0;
}

bool Peer::settle() {
  const wire::Credit nothing;
  if (!settled_ && backlog_.empty() && endpoint_->send(bytes_of(nothing), {}, 0, 0) != 0) {
    settled_ = true;
    ++tally_.sent;
  }
  return settled_;
}

void Peer::post_bytes(Bytes header, Request* request, std::uint64_t offset, std::uint64_t end) {
  const bool first = backlog_.empty();
  ++tally_.sent;
  enqueue(header, request, offset, end);
  if (first) flush();
}

Outgoing& Peer::enqueue(Bytes header, Request* request, std::uint64_t offset, std::uint64_t end) {
  Outgoing& outgoing = pml_.outgoing_.take();
  std::ranges::copy(header, outgoing.header.begin());
  outgoing.header_size = header.size();
  outgoing.request = request;
  outgoing.offset = offset;
  outgoing.end = end;
  if (backlog_.empty()) pml_.backlogged_.push_back(*this);
  backlog_.push_back(outgoing);
  return outgoing;
}

void Peer::advance(Outgoing& outgoing, std::uint64_t taken) {
  if (taken != 0) outgoing.offset += taken - std::exchange(outgoing.header_size, 0);
}

bool Peer::push(Outgoing& outgoing) {
  const std::uint64_t taken =
      endpoint_->send({outgoing.header.data(), outgoing.header_size},
                      outgoing.request != nullptr ? outgoing.request->buffer : Buffer{},
                      outgoing.offset, outgoing.end - outgoing.offset);
  advance(outgoing, taken);
  return taken != 0;
}

bool Peer::flush() {
  bool happened = false;
  for (Outgoing& outgoing : backlog_) {
    if (push(outgoing)) happened = settled_ = true;
    if (outgoing.header_size != 0 || outgoing.offset != outgoing.end) return happened;
    if (outgoing.request != nullptr) pml_.finish(*outgoing.request);
    List<Outgoing>::remove(outgoing);
    pml_.outgoing_.give_back(outgoing);
  }
  List<Peer>::remove(*this);
  return happened;
}

}  // namespace mprt::pml
