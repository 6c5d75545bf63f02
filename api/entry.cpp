#include "api/entry.hpp"

#include "datatype/datatype.hpp"

namespace mprt::detail {

// The last copy of a Comm may go on any thread, or after the engine.
Comm Access::comm(std::shared_ptr<runtime::Communicator> communicator) {
  runtime::Communicator* const raw = communicator.get();
  auto drop = [owner = std::move(communicator)](void* /*state*/) mutable {
    if (runtime::process_engine == nullptr) return owner.reset();
    const runtime::Call call(*runtime::process_engine, "~Comm");
    owner.reset();
  };
  return {std::shared_ptr<void>(raw, std::move(drop)), raw->rank(), raw->size()};
}

std::string& last_error() {
  thread_local std::string text;
  return text;
}

void fail_finalized(const char* name) {
  fail(ErrorCode::finalized,
       "{} was called after finalize. Keep the mprt::Runtime alive for as long as it is used.",
       name);
}

void rethrow_located(const char* name, const Error& error) {
  last_error() = fmt::format("{}: {}", name, error.what());
  const runtime::Engine& engine = *runtime::process_engine;
  if (runtime::is_fatal(error)) engine.abort(1, error.what());
  throw Error(error.code(), engine.locate(last_error()));
}

void ViewBuffer::examine(const View& view) {
  if (view.size == 0) return;
  if (view.data == nullptr) {
    fail(ErrorCode::invalid_buffer, "the buffer of {} bytes is a null pointer.", view.size);
  }
  const DatatypePtr type =
      Datatype::strided(view.size / view.block, view.block, static_cast<std::int64_t>(view.stride),
                        *Datatype::basic(Element::uint8));
  buffer_ = type->buffer(view.data, 1);
  layout_ = type;
}

void check_stride(std::size_t available, std::size_t count, std::size_t length,
                  std::size_t stride) {
  if (count == 0 || length == 0) return;
  if (count > 1 && stride < length) {
    fail(ErrorCode::invalid_buffer, "strided: blocks of {} elements overlap at a stride of {}.",
         length, stride);
  }
  if (length > available || (count > 1 && (available - length) / stride < count - 1)) {
    fail(ErrorCode::invalid_buffer,
         "strided: {} blocks of {} elements at a stride of {} do not fit in a range of {}.", count,
         length, stride, available);
  }
}

}  // namespace mprt::detail
