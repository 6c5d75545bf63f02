// A thread that serves one descriptor while the rank is busy, and leaves news for it.
#pragma once

#include <functional>
#include <thread>

#include "base/descriptor.hpp"

namespace mprt::btl::verbs {

class Background {
 public:
  ~Background();

  /// Calls `serve` whenever `descriptor` is readable, until that returns false. The thread takes
  /// none of the program's signals, and itself allocates nothing while it runs.
  void start(int descriptor, std::function<bool()> serve);

  /// Readable from announce() to acknowledge().
  [[nodiscard]] int news() const { return news_.get(); }
  void announce() const { news_.signal(); }
  void acknowledge() const { news_.clear(); }

 private:
  EventDescriptor news_;
  EventDescriptor stop_;
  std::thread thread_;
};

}  // namespace mprt::btl::verbs
