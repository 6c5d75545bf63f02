// The C++ interface of mprt. Names in mprt::detail are not part of it.
#pragma once

#include <mprt/allocator.hpp>
#include <mprt/buffer.hpp>
#include <mprt/comm.hpp>
#include <mprt/error.hpp>
#include <mprt/request.hpp>
#include <mprt/runtime.hpp>
#include <mprt/types.hpp>
