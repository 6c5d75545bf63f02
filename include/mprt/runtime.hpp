#pragma once

#include <mprt/comm.hpp>
#include <string>

namespace mprt {

enum class Threads {
  one_at_a_time,  ///< Any thread may call, but not two at once.
  multiple,
};

/// This process's part in its job. It may be used together with MPI_Init, in either order: the
/// process finalizes when the last of them ends, and cannot join again.
class MPRT_API Runtime {
 public:
  explicit Runtime(Threads threads = Threads::one_at_a_time, Site site = Site());
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;
  /// Finalizes. If an exception is unwinding the stack it ends the job instead, since the other
  /// ranks might wait for this one for ever.
  ~Runtime();

  [[nodiscard]] Comm world() const;
  /// This rank alone.
  [[nodiscard]] Comm self() const;
  [[nodiscard]] std::string host_name() const;

  /// Delivers what this rank has sent, and waits for the others. A second call does nothing.
  void finalize(Site site = Site());
  /// Ends every rank of the job, which exits with `status`.
  [[noreturn]] void abort(int status, const std::string& reason) const;

 private:
  Site site_;
  int exceptions_;
  bool joined_ = true;
};

}  // namespace mprt
