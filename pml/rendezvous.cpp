// The exchange of headers that rendezvous.hpp shows.
#include <algorithm>
#include <limits>

#include "pml/pml.hpp"

namespace mprt::pml {

using wire::Method;

namespace {
constexpr std::uint64_t everything = std::numeric_limits<std::uint64_t>::max();
}

Transfer& Rendezvous::begin(Peer& peer, Request& request, Method method, std::uint64_t size) {
  Transfer& transfer = transfers_.take();
  transfer.request = &request;
  transfer.peer = &peer;
  transfer.method = method;
  transfer.size = size;
  transfer.opened = transfer.closed = transfer.in_flight = 0;
  transfer.exposed = transfer.moved = transfer.posted = 0;
  if (pml_.monitor_ != nullptr) transfer.since = Clock::now();
  return transfer;
}

Transfer& Rendezvous::find(Peer& from, PoolId id) {
  Transfer* transfer = transfers_.find(id);
  if (transfer == nullptr || transfer->peer != &from) from.reject("word of an unknown transfer");
  return *transfer;
}

Request& Rendezvous::end(Transfer& transfer, bool copied) {
  if (pml_.monitor_ != nullptr) pml_.monitor_->ended(transfer, copied);
  close_windows(transfer, everything);
  List<Transfer>::remove(transfer);
  transfers_.give_back(transfer);
  return *transfer.request;
}

void Rendezvous::offer(Peer& to, Request& send, wire::Offer offer) {
  Transfer& transfer = begin(to, send, Method::get, send.size);
  offer.envelope = send.envelope;
  offer.size = send.size;
  offer.sender = send.offer = transfer.id();
  if (offer.wants_rdma != 0 && pml_.settings_.rendezvous != Protocol::put && to.settle() &&
      to.endpoint().limits().max_transfer != 0) {
    offer.first = open_window(transfer).value_or(wire::Span{});
  }
  to.post(offer);
}

// GET needs the fewest steps and goes on while the sender computes. A sender that had no window to
// offer may still manage a PUT, which registers only a fragment at a time on its side.
Method Rendezvous::choose(const Peer& from, const Request& receive,
                          const wire::Offer& offer) const {
  if (offer.wants_rdma == 0 || !receive.buffer.contiguous() || receive.buffer.size == 0 ||
      !from.symmetric() || from.endpoint().limits().max_transfer == 0) {
    return Method::copy;
  }
  if (pml_.settings_.rendezvous == Protocol::automatic) {
    return offer.first.size != 0 ? Method::get : Method::put;
  }
  return pml_.settings_.rendezvous == Protocol::get ? Method::get : Method::put;
}

void Rendezvous::accept(Peer& from, Request& receive, const wire::Offer& offer) {
  const std::uint64_t size = std::min(offer.size, receive.buffer.size);
  if (size == 0) return from.post(wire::Moved{.last = 1, .exposer = offer.sender}, &receive);

  const Method method = choose(from, receive, offer);
  Transfer& transfer = begin(from, receive, method, size);
  transfer.partner = offer.sender;
  if (method == Method::get && offer.first.size != 0) add_window(transfer, offer.first);
  if (transfer.exposed < size) {
    from.post(wire::Accept{
        .method = method, .sender = offer.sender, .receiver = transfer.id(), .size = size});
  }
  if (method == Method::get) move(transfer);
  if (method == Method::put) expose(transfer);
}

void Rendezvous::arrived(Peer& from, const wire::Accept& accept) {
  Transfer& transfer = find(from, accept.sender);
  if (!transfer.sending() || accept.size > transfer.size || accept.from >= accept.size ||
      accept.method > Method::copy || transfer.in_flight != 0 ||
      (accept.method != Method::copy && !transfer.request->buffer.contiguous())) {
    from.reject("an answer that does not fit the offer");
  }
  transfer.request->state = Request::State::moving;
  transfer.partner = accept.receiver;
  transfer.size = accept.size;
  if (accept.method == Method::copy) return copy_from(transfer, accept.from);
  if (accept.method == Method::get) return expose(transfer);
  close_windows(transfer, everything);
  transfer.exposed = 0;
  transfer.method = Method::put;
}

void Rendezvous::arrived(Peer& from, const wire::Window& window) {
  // A window can cross the decision to copy, after which the mover may even have finished.
  Transfer* transfer = transfers_.find(window.mover);
  if (transfer == nullptr || transfer->method == Method::copy) return;
  if (transfer->peer != &from || !transfer->moving() || window.span.size == 0 ||
      transfer->exposed >= transfer->size ||
      transfer->opened - transfer->closed == Transfer::max_windows) {
    from.reject("a window that does not fit its transfer");
  }
  add_window(*transfer, window.span);
  move(*transfer);
}

void Rendezvous::arrived(Peer& from, const wire::Moved& moved) {
  Transfer& transfer = find(from, moved.exposer);
  if (!transfer.exposing() || moved.offset > transfer.exposed ||
      (moved.last != 0 && !transfer.sending() && moved.offset != transfer.size)) {
    from.reject("word of bytes that it cannot have moved");
  }
  if (moved.withdrawn != 0) return pml_.finish(end(transfer), Request::State::cancelled);
  if (moved.last != 0) return pml_.finish(end(transfer));
  close_windows(transfer, moved.offset);
  expose(transfer);
}

void Rendezvous::copy_from(Transfer& transfer, std::uint64_t offset) {
  Peer& peer = *transfer.peer;
  const std::uint64_t size = transfer.size;
  if (transfer.sending()) {
    const wire::Data data{.receiver = transfer.partner, .offset = offset};
    return peer.post(data, &end(transfer, true), offset, size);
  }
  close_windows(transfer, everything);
  transfer.method = Method::copy;
  peer.post(wire::Accept{.method = Method::copy,
                         .sender = transfer.partner,
                         .receiver = transfer.id(),
                         .from = offset,
                         .size = size});
}

void Rendezvous::arrived(Peer& from, const wire::Data& data) {
  Transfer& transfer = find(from, data.receiver);
  const std::uint64_t size = transfer.size;
  if (transfer.sending() || data.offset >= size || transfer.in_flight != 0) {
    from.reject("data that does not fit its transfer");
  }
  Request& receive = end(transfer, true);
  from.expect({receive.buffer, data.offset, size, &receive});
}

}  // namespace mprt::pml
