// The one engine of this process, which MPI_Init and mprt::Runtime share. The first of them to come
// joins the job, and the last to go finalizes.
#pragma once

#include "runtime/call.hpp"

namespace mprt::runtime {

/// Null before the first join_process() and after the last leave_process().
extern Engine* process_engine;

/// `threaded`: several threads may call at once. Throws if the process has finalized, or is one of
/// several copies that cannot find each other.
Engine& join_process(bool threaded);
/// To be called outside any Call.
void leave_process(const char* name, Site site);

/// Page-aligned memory that stays registered while there is an engine. Call these outside any Call
/// or inside one, with or without an engine. The first throws if there is no memory.
void* allocate_kept(std::size_t size);
/// False if allocate_kept() did not give this address.
bool free_kept(void* address) noexcept;

}  // namespace mprt::runtime
