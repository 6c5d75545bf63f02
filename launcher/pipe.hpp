// Pipes and sockets to other processes, and reading from them.
#pragma once

#include <optional>
#include <string>

#include "base/descriptor.hpp"

namespace mprt::launcher {

struct Pipe {
  Descriptor read;
  Descriptor write;
};

Pipe make_pipe();
/// Either end reads and writes.
Pipe make_socket_pair(int type);

/// One read of up to 64 KiB. Empty at the end or after an error; nothing if it would block.
std::optional<std::string> read_some(int descriptor);
/// Stops once it has `enough`. Nothing after an error, which errno then holds.
std::optional<std::string> read_to_end(int descriptor, std::size_t enough);

}  // namespace mprt::launcher
