#include "btl/verbs/connection.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "btl/verbs/peer.hpp"

namespace mprt::btl::verbs {
namespace {

constexpr std::uint8_t rnr_delay = 12;  // 0.64 ms.

/// The longest wait for an acknowledgement, 4.096 us * 2^code, with which all retries fit into
/// `patience`. A device may wait up to four times as long as it is told.
std::uint8_t timeout_code(std::chrono::seconds patience) {
  if (patience.count() == 0) return 20;
  const auto wait_for_all = [](int code) {
    return std::chrono::nanoseconds(4096LL << code) * 4 * transport_retries;
  };
  std::uint8_t code = 12;
  while (code < 24 && wait_for_all(code + 1) <= patience) ++code;
  return code;
}

}  // namespace

Connection::Connection(Peer& owner, Rail& own_rail, Handshaker& own_handshaker,
                       std::uint32_t own_index)
    : peer(owner),
      rail(own_rail),
      handshaker(own_handshaker),
      index(own_index),
      express_ticket_(Ticket::of(Work::send, index).bits) {
  express_entry_.addr = address_of(express_packet_.data());
  express_ = {.sg_list = &express_entry_,
              .num_sge = 1,
              .opcode = IBV_WR_SEND,
              .send_flags = IBV_SEND_INLINE};
}

void Connection::create(ibv_qp_attr initial, int mask) {
  destroy();
  queue_pair_ = rail.create_queue_pair();
  modify(initial, mask);
  if (!rail.shares_receives()) {
    receive_block_ = rail.take_block();
    rail.post_block(receive_block_, queue_pair_.get());
  }
}

void Connection::modify(ibv_qp_attr attributes, int mask) {
  // librdmacm would use the caller's MTU, and the other end would drop the packets.
  const auto mtu = static_cast<ibv_mtu>(std::min(rail.port().address.mtu, remote.mtu));
  attributes.path_mtu = std::min(attributes.path_mtu, mtu);
  attributes.qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
  attributes.max_rd_atomic = reads_issued();
  attributes.max_dest_rd_atomic = reads_served();
  attributes.min_rnr_timer = rnr_delay;
  attributes.rnr_retry = retry_for_ever;
  attributes.retry_cnt = transport_retries;
  attributes.timeout = timeout_code(peer.patience());
  if ((mask & IBV_QP_AV) != 0) {  // The step to RTR, on any fabric but iWARP.
    mask |= IBV_QP_MIN_RNR_TIMER | IBV_QP_MAX_DEST_RD_ATOMIC;
  }
  require(ibv_modify_qp(queue_pair_.get(), &attributes, mask), "set up a queue pair");
}

void Connection::destroy() {
  queue_pair_.reset();
  last_signalled_ = posted_;
  retire(posted_);
  rail.signals_left += std::exchange(signals_, 0);
  if (receive_block_ != nullptr) rail.give_back_block(std::exchange(receive_block_, nullptr));
}

std::uint8_t Connection::reads_issued() const {
  return std::min(rail.port().address.reads_issued, remote.reads_served);
}

std::uint8_t Connection::reads_served() const {
  return std::min(rail.port().address.reads_served, remote.reads_issued);
}

bool Connection::has_room(std::uint32_t requests) const {
  return posted_ - completed_ + requests <= rail.send_depth() && rail.signals_left != 0;
}

bool Connection::fits_inline(std::uint32_t size) const {
  return size <= rail.port().report.inline_size;
}

std::byte* Connection::begin_packet(std::uint32_t size) {
  if (!has_room(1)) return nullptr;
  if (fits_inline(size)) return express_packet();
  // A peer that does not poll must leave slots for the others.
  if (slot_count_ >= rail.free_send_slots.size()) {
    if (quiet_slots_ != 0) signal_all();
    return nullptr;
  }
  return rail.free_send_slots.back()->data;
}

void Connection::send_packet(std::uint32_t size, Work work) {
  ibv_sge entry{express_entry_.addr, size, rail.slot_key()};
  ibv_send_wr request = express_;
  request.sg_list = &entry;
  bool signalled = !express_ready() || work == Work::greeting;
  if (!fits_inline(size)) {
    SendSlot& slot = *rail.free_send_slots.back();
    rail.free_send_slots.pop_back();
    slot.sequence = posted_ + 1;
    slots_.push_back(slot);
    ++slot_count_;
    entry.addr = address_of(slot.data);
    request.send_flags = 0;
    signalled = signalled || ++quiet_slots_ == rail.send_slot_count() / 4 ||
                rail.free_send_slots.size() < rail.send_slot_count() / 2;
  }
  post(request, work, size, signalled);
}

Post Connection::transfer(Work work, Fragment& fragment, std::uint32_t local_key, bool flush) {
  if (!has_room(2) || fragments_posted_ - fragments_completed_ == fragments_.size()) {
    return Post::busy;
  }
  fragments_[fragments_posted_++ % fragments_.size()] = &fragment;
  bytes_in_flight_ += fragment.size;
  (work == Work::read ? totals_.bytes_read : totals_.bytes_written) += fragment.size;

  ibv_sge entry{address_of(fragment.local), static_cast<std::uint32_t>(fragment.size), local_key};
  ibv_send_wr request{.sg_list = &entry,
                      .num_sge = 1,
                      .opcode = work == Work::read ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE,
                      .wr = {.rdma = {fragment.remote_address, fragment.remote_key[pair]}}};
  post(request, work, 0, !flush);
  if (flush) {
    // A write's completion does not say that the bytes are in the peer's memory, and the finish
    // notice on another rail could overtake them. The answer to a later read does say so.
    entry = rail.flush_target();
    request.opcode = IBV_WR_RDMA_READ;
    request.wr.rdma = {remote.flush_address, remote.flush_key};
    post(request, work, 0, true);
  }
  return Post::posted;
}

void Connection::post(ibv_send_wr& request, Work work, std::uint32_t packet_size, bool signalled) {
  ++posted_;
  request.wr_id = Ticket::of(work, index).bits | (posted_ & 0xffff) << 16 | packet_size;
  if (signalled) {
    request.send_flags |= IBV_SEND_SIGNALED;
    last_signalled_ = posted_;
    quiet_slots_ = 0;
    ++signals_;
    ++totals_.signalled;
    --rail.signals_left;
  }
  update_quiet_run();
  ibv_send_wr* refused = nullptr;
  if (const int result = ibv_post_send(queue_pair_.get(), &request, &refused)) {
    fail_to_post(request, result);
  }
}

void Connection::complete(Ticket ticket) {
  --signals_;
  ++rail.signals_left;
  retire(completed_ + static_cast<std::uint16_t>(ticket.sequence() - completed_));
  if (ticket.work() != Work::read && ticket.work() != Work::write) return;
  Fragment& fragment = *fragments_[fragments_completed_++ % fragments_.size()];
  bytes_in_flight_ -= fragment.size;
  fragment.complete();
}

void Connection::retire(std::uint64_t up_to) {
  completed_ = up_to;
  for (; !slots_.empty() && slots_.front().sequence <= completed_; --slot_count_) {
    rail.free_send_slots.push_back(&slots_.pop_front());
  }
  update_quiet_run();
}

void Connection::update_quiet_run() {
  const std::uint32_t depth = rail.send_depth();
  quiet_until_ = std::min(last_signalled_ + depth / 4 - 1, completed_ + depth);
}

/// An empty write is acknowledged like any other, but needs no key, credit or receive buffer.
void Connection::signal_all() {
  if (posted_ == last_signalled_ || !has_room(1)) return;
  ibv_send_wr request{.opcode = IBV_WR_RDMA_WRITE};
  post(request, Work::flush, 0, true);
}

bool Connection::drained() {
  signal_all();
  return posted_ == completed_;
}

std::string Connection::describe(Ticket ticket) const {
  const Work work = ticket.work();
  if (work == Work::receive) return "a receive";
  if (work == Work::flush) return "a request for acknowledgement";
  if (work == Work::send || work == Work::greeting) {
    return "a send of " + format_size(ticket.packet_size());
  }
  const Fragment& oldest = *fragments_[fragments_completed_ % fragments_.size()];
  return fmt::format("an RDMA {} of {}", work == Work::read ? "read" : "write",
                     format_size(oldest.size));
}

void Connection::fail_to_post(const ibv_send_wr& request, int result) const {
  // The lane has a gap now. Even if the program goes on, nothing more may arrive.
  ibv_qp_attr broken{.qp_state = IBV_QPS_ERR};
  ibv_modify_qp(queue_pair_.get(), &broken, IBV_QP_STATE);
  const bool rdma = request.opcode != IBV_WR_SEND && request.num_sge != 0;
  const std::string what = rdma ? "an RDMA transfer of " + format_size(request.sg_list->length)
                                : describe({request.wr_id});
  fail(ErrorCode::transport, "{}",
       peer.explain(*this, fmt::format("the device refused {}: {}", what, errno_text(result))));
}

}  // namespace mprt::btl::verbs
