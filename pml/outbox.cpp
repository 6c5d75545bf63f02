// Puts headers and payloads on a peer's lane, through the backlog.
#include <algorithm>

#include "pml/pml.hpp"

namespace mprt::pml {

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
