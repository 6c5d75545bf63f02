// The shared-memory BTL, for ranks on one host.
#pragma once

#include <memory>

#include "btl/btl.hpp"

namespace mprt::btl::shm {

struct Settings {
  bool cross_memory_attach = true;
};

class SharedMemory : public Btl {
 public:
  /// After start(): whether it joins every rank of this host. All of them get the same answer.
  [[nodiscard]] virtual bool complete() const = 0;
};

std::unique_ptr<SharedMemory> open(Host& host, const Settings& settings);

/// Why one process may not copy from another here; empty if it may. Tries it with a child.
std::string cross_memory_attach_obstacle();

}  // namespace mprt::btl::shm
