// Learns from the kernel, through userfaultfd, when the pages behind an address are replaced.
//
// Mappings are registered in write-protect mode and never protected, so no fault is raised; only
// the events for munmap, mremap and madvise arrive. The thread that caused one stays blocked until
// it has been read, perhaps holding the allocator's lock. So a monitor thread reads them, and
// nothing is allocated or freed by it, or while its mutex is held.
#pragma once

#include <array>
#include <cstdint>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "btl/verbs/background.hpp"

namespace mprt::btl::verbs {

struct Range {
  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;
};

class MemoryWatch {
 public:
  /// Throws if the kernel or a container does not allow it.
  MemoryWatch();
  ~MemoryWatch();

  /// Returns the pages of `range`, split where their mappings meet. Nothing, unless all of them are
  /// private and anonymous: the pages of a file can be replaced with no event. A mapping that
  /// was not being watched counts as changed.
  std::optional<std::vector<Range>> watch(Range range);

  /// Whether pages that watch() returned, and that were then pinned, can be trusted unless
  /// changes() names them. That call must come after this one.
  [[nodiscard]] bool undisturbed(std::span<const Range> pages) const;

  /// What has been replaced since the last call. Valid until the next.
  std::span<const Range> changes();

  /// Readable while changes() has news.
  [[nodiscard]] int news_descriptor() const { return monitor_.news(); }

 private:
  using Log = std::array<Range, 512>;

  [[nodiscard]] bool enrol(Range mapping) const;
  [[nodiscard]] int probe(Range pages) const;
  void read_events();
  void log(Range range);

  Descriptor faults_;
  // The last mapping that was refused. No event tells of its end, so it is looked up now and then.
  Range unwatchable_;
  int doubt_in_ = 0;
  std::mutex mutex_;  // Held from reading an event to logging it: its thread is running again.
  Log log_;
  std::size_t logged_ = 0;
  Log taken_;
  Background monitor_;
};

}  // namespace mprt::btl::verbs
