#pragma once

#include <cstddef>
#include <limits>
#include <mprt/error.hpp>
#include <new>

namespace mprt {

namespace detail {
MPRT_API void* allocate(std::size_t bytes);
MPRT_API void deallocate(void* memory) noexcept;
}  // namespace detail

/// Gives whole pages that, once RDMA has used them, stay registered until they are freed. Meant
/// for large buffers that last: `std::vector<double, mprt::Allocator<double>>`.
template <class T>
struct Allocator {
  using value_type = T;

  Allocator() = default;
  template <class Other>
  Allocator(const Allocator<Other>& /*other*/) {}

  [[nodiscard]] T* allocate(std::size_t count) {
    if (count > std::numeric_limits<std::size_t>::max() / sizeof(T)) throw std::bad_alloc();
    return static_cast<T*>(detail::allocate(count * sizeof(T)));
  }
  void deallocate(T* memory, std::size_t /*count*/) noexcept { detail::deallocate(memory); }

  friend bool operator==(const Allocator& /*a*/, const Allocator& /*b*/) { return true; }
};

}  // namespace mprt
