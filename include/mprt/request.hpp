#pragma once

#include <array>
#include <concepts>
#include <exception>
#include <functional>
#include <mprt/buffer.hpp>
#include <mprt/types.hpp>
#include <optional>
#include <ranges>

namespace mprt {

namespace detail {
class Operation;
struct Access;
}  // namespace detail

/// An operation in progress. Its buffer must be left alone until wait() or test() has said that it
/// is done. A request is active until then, and afterwards gives the same status or error.
class [[nodiscard, gnu::visibility("default")]] Request {
 public:
  /// Not active.
  Request() = default;
  Request(Request && other) noexcept { swap(other); }
  Request& operator=(Request&& other) noexcept {
    Request(std::move(other)).swap(*this);
    return *this;
  }
  /// Cancels a receive that has not matched, and waits for anything else.
  ~Request() {
    if (operation_ != nullptr) abandon();
  }

  /// These two throw if the operation failed, as a receive does whose buffer is too small.
  Status wait(Site site = Site());
  std::optional<Status> test(Site site = Site());
  /// Cancels a send or receive that has not matched; the status of wait() tells whether it did.
  void cancel();
  [[nodiscard]] bool active() const { return active_; }

 protected:
  [[nodiscard]] detail::Storage* storage() const { return storage_.get(); }

 private:
  friend detail::Access;

  void swap(Request & other) noexcept {
    std::swap(operation_, other.operation_);
    std::swap(storage_, other.storage_);
    std::swap(status_, other.status_);
    std::swap(failure_, other.failure_);
    std::swap(active_, other.active_);
  }
  void abandon() noexcept;

  detail::Operation* operation_ = nullptr;  // Null once it is done.
  std::unique_ptr<detail::Storage> storage_;
  Status status_;
  std::exception_ptr failure_;
  bool active_ = false;
};

template <class T>
struct Received {
  T value;
  Status status;
};

/// A request that makes its own result, such as a receive that allocates when its message matches.
template <class T>
class [[nodiscard]] Pending : public Request {
 public:
  Pending() = default;

  /// Moves the value out, so only the first call has it.
  Received<T> wait(Site site = Site()) {
    const Status status = Request::wait(site);
    auto* stored = static_cast<detail::Stored<T>*>(storage());
    return {stored != nullptr ? std::move(stored->value) : T{}, status};
  }

 private:
  friend class Comm;
  explicit Pending(Request&& request) : Request(std::move(request)) {}
};

namespace detail {

/// Requests of any one type, without a copy.
struct Requests {
  void* container;
  std::size_t size;
  Request& (*at)(void* container, std::size_t index);
};

template <class R>
Requests requests_in(R& range) {
  return {
      const_cast<void*>(static_cast<const void*>(std::addressof(range))),
      static_cast<std::size_t>(std::ranges::size(range)),
      [](void* container, std::size_t index) -> Request& {
        return std::ranges::begin(*static_cast<R*>(container))[static_cast<std::ptrdiff_t>(index)];
      }};
}

/// The first of several arguments, which also tells where the call is.
struct FirstRequest {
  FirstRequest(Request& first, Site where = Site()) : request(first), site(where) {}
  FirstRequest(Request&& first, Site where = Site()) : request(first), site(where) {}
  Request& request;
  Site site;
};

template <class... Rest>
auto list_of(const FirstRequest& first, Rest&... rest) {
  return std::array<std::reference_wrapper<Request>, 1 + sizeof...(Rest)>{first.request, rest...};
}

MPRT_API void wait_all(Requests requests, Site site);
MPRT_API bool test_all(Requests requests, Site site);
MPRT_API std::optional<std::size_t> wait_any(Requests requests, Site site);
MPRT_API std::optional<std::size_t> test_any(Requests requests, Site site);

template <class T>
concept AnyRequest = std::derived_from<std::remove_reference_t<T>, Request>;

}  // namespace detail

template <class R>
concept RequestRange = std::ranges::random_access_range<R> && std::ranges::sized_range<R> &&
    std::convertible_to<std::ranges::range_reference_t<R>, Request&>;

/// Waits for every request, and then throws the first failure, if there was one.
template <RequestRange R>
void wait_all(R&& requests, Site site = Site()) {
  detail::wait_all(detail::requests_in(requests), site);
}
/// If every request is done, does as wait_all. Otherwise changes none.
template <RequestRange R>
[[nodiscard]] bool test_all(R&& requests, Site site = Site()) {
  return detail::test_all(detail::requests_in(requests), site);
}
/// The index of an active request that is done, which then is active no more; nothing if none was.
template <RequestRange R>
std::optional<std::size_t> wait_any(R&& requests, Site site = Site()) {
  return detail::wait_any(detail::requests_in(requests), site);
}
/// The same, and also nothing if none is done yet.
template <RequestRange R>
std::optional<std::size_t> test_any(R&& requests, Site site = Site()) {
  return detail::test_any(detail::requests_in(requests), site);
}

void wait_all(detail::FirstRequest first, detail::AnyRequest auto&&... rest) {
  wait_all(detail::list_of(first, rest...), first.site);
}
[[nodiscard]] bool test_all(detail::FirstRequest first, detail::AnyRequest auto&&... rest) {
  return test_all(detail::list_of(first, rest...), first.site);
}
std::optional<std::size_t> wait_any(detail::FirstRequest first, detail::AnyRequest auto&&... rest) {
  return wait_any(detail::list_of(first, rest...), first.site);
}
std::optional<std::size_t> test_any(detail::FirstRequest first, detail::AnyRequest auto&&... rest) {
  return test_any(detail::list_of(first, rest...), first.site);
}

}  // namespace mprt
