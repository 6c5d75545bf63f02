#pragma once

#include <sys/prctl.h>

#include <array>

namespace mprt {

/// The name of every thread that the runtime starts in a rank. Any other thread is the user's, and
/// might end what looks like a deadlock.
inline constexpr const char* service_thread_name = "mprt:service";

/// Threads inherit their creator's name. So while this exists, the threads that this one starts,
/// itself or inside a library, are service threads.
class StartingServiceThreads {
 public:
  StartingServiceThreads() {
    ::prctl(PR_GET_NAME, own_name_.data());
    ::prctl(PR_SET_NAME, service_thread_name);
  }
  StartingServiceThreads(const StartingServiceThreads&) = delete;
  StartingServiceThreads& operator=(const StartingServiceThreads&) = delete;
  ~StartingServiceThreads() { ::prctl(PR_SET_NAME, own_name_.data()); }

 private:
  std::array<char, 16> own_name_{};
};

}  // namespace mprt
