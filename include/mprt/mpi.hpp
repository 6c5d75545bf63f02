// Passing communicators between the C++ interface and mpi.h, while MPI is initialized.
#pragma once

#if !defined(__cplusplus) || __cplusplus <= 201703L
#error "mprt's C++ interface needs C++20: build with mpicxx, or add -std=c++20."
#else

#include <mpi.h>

#include <mprt/comm.hpp>

namespace mprt {

/// The same communicator, which stays usable after the handle is freed.
MPRT_API Comm from_mpi(MPI_Comm handle);
/// A new handle of the same communicator. Free it with MPI_Comm_free.
MPRT_API MPI_Comm to_mpi(const Comm& comm);

}  // namespace mprt

#endif
