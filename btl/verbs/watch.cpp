#include "btl/verbs/watch.hpp"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cinttypes>
#include <fstream>

#include "base/bytes.hpp"
#include "base/error.hpp"

namespace mprt::btl::verbs {
namespace {

/// Calls `visit(range, private_and_anonymous)` in rising order, until it returns false.
void for_each_mapping(auto visit) {
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    Range range;
    char sharing = 0;
    std::uint64_t inode = 0;
    const int fields =
        std::sscanf(line.c_str(), "%" SCNxPTR "-%" SCNxPTR " %*3c%c %*s %*s %" SCNu64, &range.begin,
                    &range.end, &sharing, &inode);
    if (fields == 4 && !visit(range, sharing == 'p' && inode == 0)) return;
  }
}

uffdio_range kernel_range(Range range) { return {range.begin, range.end - range.begin}; }

}  // namespace

MemoryWatch::MemoryWatch()
    : faults_(checked(static_cast<int>(
                          ::syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | UFFD_USER_MODE_ONLY)),
                      "use userfaultfd")) {
  uffdio_api api{
      .api = UFFD_API,
      .features = UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE | UFFD_FEATURE_EVENT_REMAP};
  checked(::ioctl(faults_.get(), UFFDIO_API, &api), "get userfaultfd's events");
  if ((api.features & UFFD_FEATURE_PAGEFAULT_FLAG_WP) == 0) {
    fail(ErrorCode::system, "this kernel's userfaultfd has no write-protect mode.");
  }
  const Mapping page = map_private(page_size());
  const std::uintptr_t address = address_of(page.get());
  if (probe({address, address + page_size()}) != ENOENT) {
    fail(ErrorCode::system, "this kernel's userfaultfd cannot tell what it watches.");
  }
  monitor_.start(faults_.get(), [this] {
    read_events();
    return true;
  });
}

/// Closing the descriptor is not enough: a forked child may hold it open, and the next munmap would
/// then wait for ever. Enrolling first leaves alone the mappings of another userfaultfd.
MemoryWatch::~MemoryWatch() {
  for_each_mapping([this](Range mapping, bool anonymous) {
    uffdio_range range = kernel_range(mapping);
    if (anonymous && enrol(mapping)) ::ioctl(faults_.get(), UFFDIO_UNREGISTER, &range);
    return true;
  });
}

bool MemoryWatch::enrol(Range mapping) const {
  uffdio_register request{.range = kernel_range(mapping), .mode = UFFDIO_REGISTER_MODE_WP};
  return ::ioctl(faults_.get(), UFFDIO_REGISTER, &request) == 0;
}

/// Asks for what only shared memory can do, and so changes nothing. The answer is EINVAL for pages
/// within one enrolled anonymous mapping, and ENOENT for any that are not enrolled.
int MemoryWatch::probe(Range pages) const {
  uffdio_continue request{.range = kernel_range(pages)};
  return ::ioctl(faults_.get(), UFFDIO_CONTINUE, &request) == 0 ? 0 : errno;
}

/// Whole mappings are enrolled. A part would split its mapping, which mremap then refuses to move.
/// Reading the list of mappings costs more than a registration, so it is avoided where it can be.
std::optional<std::vector<Range>> MemoryWatch::watch(Range range) {
  std::uintptr_t next = range.begin / page_size() * page_size();
  const std::uintptr_t end = round_up(range.end, page_size());
  // Enrolling again fails if it was another userfaultfd that enrolled them.
  if (probe({next, end}) == EINVAL && enrol({next, end})) return std::vector{Range{next, end}};
  if (next >= unwatchable_.begin && next < unwatchable_.end && --doubt_in_ > 0) return std::nullopt;

  std::vector<Range> pages;
  for_each_mapping([&](Range mapping, bool anonymous) {
    if (mapping.end <= next) return true;
    if (mapping.begin > next) return false;
    if (!anonymous) {
      unwatchable_ = mapping;
      doubt_in_ = 32;
      return false;
    }
    // It may have taken the place of watched pages with no event, as shmat does.
    if (probe(mapping) != EINVAL) {
      const std::lock_guard lock(mutex_);
      log(mapping);
    }
    if (!enrol(mapping)) return false;
    pages.push_back({next, std::min(mapping.end, end)});
    next = pages.back().end;
    return next < end;
  });
  if (next < end) return std::nullopt;
  return pages;
}

/// The event for munmap comes after the fact, when another thread may already have mapped the
/// address again; and shmat over a mapping sends none. Asking for a zero page where there is a page
/// catches both: it gives EAGAIN while any event is unread, ENOENT if the range is no longer in an
/// enrolled mapping, and otherwise EEXIST.
bool MemoryWatch::undisturbed(std::span<const Range> pages) const {
  return std::all_of(pages.begin(), pages.end(), [this](Range range) {
    uffdio_zeropage request{.range = kernel_range(range)};
    return ::ioctl(faults_.get(), UFFDIO_ZEROPAGE, &request) != 0 && errno == EEXIST;
  });
}

std::span<const Range> MemoryWatch::changes() {
  const std::lock_guard lock(mutex_);
  if (logged_ == 0) return {};
  monitor_.acknowledge();
  std::copy_n(log_.begin(), logged_, taken_.begin());
  return {taken_.data(), std::exchange(logged_, 0)};
}

void MemoryWatch::read_events() {
  const std::lock_guard lock(mutex_);
  for (uffd_msg event{}; ::read(faults_.get(), &event, sizeof event) == sizeof event;) {
    const auto& moved = event.arg.remap;
    log(event.event == UFFD_EVENT_REMAP ? Range{moved.from, moved.from + moved.len}
                                        : Range{event.arg.remove.start, event.arg.remove.end});
  }
}

void MemoryWatch::log(Range range) {
  if (logged_ == 0) monitor_.announce();
  if (logged_ < log_.size()) {
    log_[logged_++] = range;
  } else {  // Forgetting too much is safe.
    log_.back() = {std::min(log_.back().begin, range.begin), std::max(log_.back().end, range.end)};
  }
}

}  // namespace mprt::btl::verbs
