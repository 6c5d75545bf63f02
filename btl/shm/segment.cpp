#include "btl/shm/segment.hpp"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <bit>

#include "base/error.hpp"
#include "base/text.hpp"
#include "btl/shm/ring.hpp"

namespace mprt::btl::shm {

// Before Linux 5.14 this fails, and the pages come one by one.
void populate(const Mapping& memory) {
  constexpr int populate_write = 23;  // MADV_POPULATE_WRITE, which older headers lack.
  ::madvise(memory.get(), memory.get_deleter().size, populate_write);
}

// Rings shrink as ranks grow, so that all the rings into one rank hold about 8 MiB at most.
Segment::Shape::Shape(std::size_t count)
    : ranks(count),
      news_words((count + 63) / 64),
      news_size(round_up(news_words * sizeof(std::uint64_t), apart)),
      head_size(round_up(count * (sizeof(Station) + news_size), page_size())),
      ring_capacity(std::clamp(std::bit_floor(8 * MiB / count), 16 * KiB, 512 * KiB)),
      ring_size(round_up(Ring::footprint(ring_capacity), page_size())) {}

Descriptor Segment::create(std::size_t ranks) {
  const Shape shape(ranks);
  const std::size_t size = shape.head_size + ranks * ranks * shape.ring_size;
  if (rlimit limit{}; ::getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < size) {
    // Going past it would raise SIGXFSZ.
    fail(ErrorCode::system, "shared memory needs a sparse file of {}. Raise `ulimit -f`.",
         format_size(size));
  }
  Descriptor file(checked(::memfd_create("mprt", MFD_CLOEXEC), "create shared memory"));
  checked(::ftruncate(file.get(), static_cast<off_t>(size)), "size shared memory");
  return file;
}

Segment::Segment(Descriptor file, std::size_t ranks)
    : file_(std::move(file)), shape_(ranks), head_(map_shared(file_, 0, shape_.head_size)) {}

Station& Segment::station(std::size_t rank) const {
  return reinterpret_cast<Station*>(head_.get())[rank];
}

std::span<std::atomic<std::uint64_t>> Segment::news(std::size_t rank) const {
  std::byte* words = head_.get() + shape_.ranks * sizeof(Station) + rank * shape_.news_size;
  return {reinterpret_cast<std::atomic<std::uint64_t>*>(words), shape_.news_words};
}

Mapping Segment::map_ring(std::size_t from, std::size_t to) const {
  return map_shared(file_, shape_.head_size + (from * shape_.ranks + to) * shape_.ring_size,
                    shape_.ring_size);
}

}  // namespace mprt::btl::shm
