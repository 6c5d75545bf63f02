// A ring of packets from one writer to one reader.
//
// A packet starts on a cache line, with a label that says where its bytes lie and is stamped with
// its position in the stream. The reader spins on that label, so a small message costs one line
// that holds flag, header and data. Nobody clears old labels: their stamps are out of date. A
// packet never wraps; one that starts near the end runs on into spare room.
#pragma once

#include "btl/shm/segment.hpp"
#include "btl/shm/shared_copy.hpp"

namespace mprt::btl::shm {

/// The start of a ring's memory. The packets follow.
struct Ring {
  static constexpr std::size_t largest_payload(std::size_t capacity) {
    return std::min(capacity / 4, 32 * KiB);
  }
  static constexpr std::size_t footprint(std::size_t capacity) {
    return sizeof(Ring) + capacity + 2 * line_size + largest_payload(capacity);
  }
  std::byte* packets() { return reinterpret_cast<std::byte*>(this + 1); }

  /// The reader looks here at every poll. While it does not, the writer must tell it of packets.
  alignas(apart) std::atomic<std::uint32_t> watched;
  /// Release by the reader pairs with acquire by the writer, who then reuses the room.
  alignas(apart) std::atomic<std::uint64_t> consumed;
  std::atomic<std::uint32_t> writer_asleep;  // For want of room.
  /// The writer's large copies, with which the reader may help.
  CopyBoard copies;
};

/// Stored with release after the packet's bytes, and loaded with acquire before them.
struct Label {
  static constexpr std::size_t size_of = sizeof(std::uint64_t);

  static std::atomic_ref<std::uint64_t> at(std::byte* packet) {
    return std::atomic_ref(*reinterpret_cast<std::uint64_t*>(packet));
  }
  /// Never 0, which is what fresh memory holds.
  static std::uint32_t stamp_for(std::uint64_t position) {
    return static_cast<std::uint32_t>(position) | 1U;
  }
  static std::uint64_t make(std::uint64_t position, std::size_t begin, std::size_t size) {
    return size << 40U | begin << 32U | stamp_for(position);
  }

  [[nodiscard]] bool is_for(std::uint64_t position) const {
    return static_cast<std::uint32_t>(bits) == stamp_for(position);
  }
  [[nodiscard]] std::size_t begin() const { return bits >> 32U & 0xFFU; }
  [[nodiscard]] std::size_t size() const { return bits >> 40U; }

  std::uint64_t bits;
};

/// Asks for a line in order to write it. Every x86-64 has the instruction or ignores it.
[[gnu::always_inline]] inline void prefetch_to_write(const std::byte* line) {
#ifdef __x86_64__
  asm("prefetchw (%0)" : : "r"(line));
#else
  __builtin_prefetch(line, 1);
#endif
}

class RingEnd {
 public:
  RingEnd(Mapping memory, std::size_t capacity) : memory_(std::move(memory)), mask_(capacity - 1) {}

  [[nodiscard]] Ring& ring() const { return *reinterpret_cast<Ring*>(memory_.get()); }
  [[nodiscard]] std::size_t capacity() const { return mask_ + 1; }
  [[nodiscard]] std::byte* packet() const { return packet_; }

 protected:
  [[nodiscard]] std::byte* packet_at(std::uint64_t position) const {
    return ring().packets() + (position & mask_);
  }

  Mapping memory_;
  std::size_t mask_;
  std::uint64_t position_ = 0;
  std::byte* packet_ = packet_at(0);
};

class RingWriter : public RingEnd {
 public:
  using RingEnd::RingEnd;

  /// Whether a packet of `length` bytes fits, as far as is known without asking the reader.
  [[nodiscard]] bool known_to_fit(std::size_t length) const { return position_ + length <= limit_; }
  bool fits(std::size_t length) {
    if (known_to_fit(length)) return true;
    if (limit_ == first_limit) populate(memory_);
    limit_ = ring().consumed.load(std::memory_order_acquire) + capacity();
    return known_to_fit(length);
  }

  /// Hands over bytes [begin, begin + size) of packet().
  [[gnu::always_inline]] void publish(std::size_t begin, std::size_t size) {
    const std::uint64_t position = position_;
    const std::uint64_t next = position + round_up(begin + size, line_size);
    std::byte* const packet = std::exchange(packet_, packet_at(next));
    position_ = next;
    // Old payload may happen to look like the next label. Only this end writes there.
    if (Label{Label::at(packet_).load(std::memory_order_relaxed)}.is_for(next)) [[unlikely]] {
      Label::at(packet_).store(0, std::memory_order_relaxed);
    }
    Label::at(packet).store(Label::make(position, begin, size), std::memory_order_release);
  }

  /// Takes lines of the next packets out of the reader's cache ahead of time. Not the first, on
  /// which it spins.
  [[gnu::always_inline]] void prepare(std::size_t from_line, std::size_t to_line) const {
    for (std::size_t line = from_line; line < to_line; ++line) {
      prefetch_to_write(packet_ + line * line_size);
    }
  }

 private:
  /// A ring that carries more than this gets all its pages at once, not by a fault for each.
  static constexpr std::uint64_t first_limit = 4 * KiB;

  std::uint64_t limit_ = first_limit;
};

class RingReader : public RingEnd {
 public:
  using RingEnd::RingEnd;

  [[nodiscard]] Label label() const { return {Label::at(packet_).load(std::memory_order_acquire)}; }
  [[nodiscard]] std::uint64_t position() const { return position_; }

  [[gnu::always_inline]] void consume(Label label) {
    position_ += round_up(label.begin() + label.size(), line_size);
    packet_ = packet_at(position_);
    ring().consumed.store(position_, std::memory_order_release);
  }
};

}  // namespace mprt::btl::shm
