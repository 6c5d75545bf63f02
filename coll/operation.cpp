#include "coll/operation.hpp"

#include <algorithm>
#include <exception>
#include <utility>

#include "base/error.hpp"
#include "base/text.hpp"
#include "pml/pml.hpp"

namespace mprt::coll {

inline void Operation::track(pml::Request& request) {
  if (posted_++ == collected_) {
    oldest_ = &request;
  } else {
    newest_->owner = &request;
  }
  newest_ = &request;
}

void Operation::send(const Crew& crew, int to, std::byte* base, std::uint64_t size,
                     const Layout* layout) {
  const pml::Address target = crew.addresses[crew.rank_of(to)];
  pml::Request* request =
      team_.commons_.pml.isend({target.rank, collective_context(target.context)},
                               team_.everyone_.rank, tag_ | crew.tag_flags, {base, size, layout});
  if (request != nullptr) track(*request);
}

void Operation::receive(const Crew& crew, int from, std::byte* base, std::uint64_t size,
                        const Layout* layout) {
  track(team_.commons_.pml.irecv({team_.context_, crew.rank_of(from), tag_ | crew.tag_flags},
                                 {base, size, layout}));
}

void Operation::copy(const Buffer& from, const Buffer& to) {
  if (from.size != to.size) return note({team_.everyone_.rank, from.size, to.size});
  if (from.size == 0 || (from.base == to.base && from.layout == to.layout)) return;
  if (from.contiguous()) return to.write(0, {from.base, from.size});
  if (to.contiguous()) return from.read(0, {to.base, to.size});
  std::array<std::byte, 4 * KiB> step;
  for (std::uint64_t offset = 0; offset < from.size; offset += step.size()) {
    const MutableBytes part{step.data(), std::min(step.size(), from.size - offset)};
    from.read(offset, part);
    to.write(offset, part);
  }
}

bool Operation::collect() {
  // After a mismatch, all that was posted must end before its memory may be freed.
  while (collected_ < goal_ || (failed_ && collected_ < (goal_ = posted_))) {
    pml::Request& request = *oldest_;
    if (!request.done()) return false;
    if (request.size != request.buffer.size) [[unlikely]] {
      note({request.envelope.source, request.size, request.buffer.size});
    }
    oldest_ = static_cast<pml::Request*>(request.owner);
    ++collected_;
    team_.commons_.pml.release(request);
  }
  return !failed_;
}

void Operation::abandon() {
  pml::Pml& pml = team_.commons_.pml;
  for (; collected_ < posted_; ++collected_) {
    pml::Request& request = *std::exchange(oldest_, static_cast<pml::Request*>(oldest_->owner));
    pml.cancel(request);
    pml.abandon(request);
  }
}

void Operation::note(const Mismatch& mismatch) {
  if (!std::exchange(failed_, true)) mismatch_ = mismatch;
}

void Operation::throw_mismatch() const {
  fail(ErrorCode::mismatch,
       "in {} #{}, rank {} sent {} where {} were expected. Give every rank counts and types that "
       "match.",
       name_of(tag::kind_of(tag_)), sequence_, mismatch_.source, format_size(mismatch_.sent),
       format_size(mismatch_.expected));
}

void Operation::end_job() const {
  std::string cause = "the reduction function threw an exception.";
  try {
    throw;
  } catch (const std::exception& error) {
    cause = error.what();
  } catch (...) {
    // The text above is all that is known.
  }
  team_.commons_.abort("a collective cannot go on: " + cause);
  std::terminate();
}

}  // namespace mprt::coll
