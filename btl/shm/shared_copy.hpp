// A large copy between two processes by cross-memory attach, on both of their cores.
//
// The owner cuts the copy into chunks, posts it on a board, and takes chunks from the front. If the
// other process is in the runtime, it takes chunks from the back. If it is busy, the owner does
// all.
#pragma once

#include <algorithm>
#include <array>

#include "btl/btl.hpp"
#include "btl/shm/segment.hpp"

namespace mprt::btl::shm {

enum class Direction : std::uint32_t { read, write };

struct PostedCopy {
  /// The chunks [front, back) are not taken yet.
  // Unless it is aligned, Clang 14 calls libatomic for it.
  struct alignas(8) Untaken {
    std::uint32_t front;
    std::uint32_t back;
  };

  /// Release by the owner publishes the plain fields. The helper reads them only while it holds a
  /// chunk, and the owner reuses them only once every chunk that the helper took is `helped`.
  alignas(apart) std::atomic<Untaken> untaken;
  std::atomic<std::uint32_t> helped;
  std::uint32_t help_failed;
  Direction direction;  // The owner's.
  std::uint64_t owner_address;
  std::uint64_t helper_address;
  std::uint64_t size;
  std::uint64_t chunk_size;
};
static_assert(std::atomic<PostedCopy::Untaken>::is_always_lock_free);

using CopyBoard = std::array<PostedCopy, 4>;

/// This rank's side of the copies with one peer.
class Copier {
 public:
  Copier(const Identity& peer, bool allowed, CopyBoard& own, CopyBoard& peers);

  /// Whether the kernel lets this rank reach the peer. Finds out at the first call.
  bool usable();
  /// Posts a copy, and gives its place on the board; nothing if the board is full.
  std::optional<std::size_t> post(Fragment& fragment, Direction direction);
  /// Copies until no chunk is left to take.
  Post work(std::size_t place);
  /// Whether some copy waits for the peer's last chunk.
  [[nodiscard]] bool waiting() const { return waiting_ != 0; }
  /// Completes the copies for which that has come. True if there were any.
  bool collect();
  /// Works on the peer's copies. True if there was work.
  bool help();

 private:
  [[nodiscard]] bool copy(Direction direction, std::uint64_t local, std::uint64_t remote,
                          std::uint64_t size) const;
  bool finish(const PostedCopy& posted) const;

  Identity peer_;
  std::optional<bool> usable_;
  CopyBoard& own_;
  CopyBoard& peers_;
  std::array<Fragment*, std::tuple_size_v<CopyBoard>> fragments_{};
  std::size_t waiting_ = 0;
};

/// Lets the other ranks attach to this one where Yama would allow only its ancestors.
void allow_cross_memory_attach();

}  // namespace mprt::btl::shm
