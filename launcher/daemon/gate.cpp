// libpmix reads a handshake with blocking calls on its only progress thread, and believes the user
// id that it is told. So a connection that sends nothing, or too little, would hang the job, and
// any local user could join it. The library has no hook for this. It does call listen() and
// accept() through the dynamic linker, which prefers the two below; nothing else in mprun listens.
#include "launcher/daemon/gate.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>

namespace mprt::launcher {
namespace {

std::string password;

/// A client sends its whole handshake, with the job's name, in one piece.
bool knows_password(int connection) {
  // The kernel has held the connection back until its first bytes, unless it is short of room.
  pollfd spoken{.fd = connection, .events = POLLIN};
  ::poll(&spoken, 1, 1000);
  std::array<char, 4096> first{};
  const ssize_t size = ::recv(connection, first.data(), first.size(), MSG_PEEK | MSG_DONTWAIT);
  return size > 0 &&
         std::string_view(first.data(), static_cast<std::size_t>(size)).find(password) !=
             std::string_view::npos;
}

}  // namespace

void admit_only(const std::string& secret) { password = secret; }

}  // namespace mprt::launcher

extern "C" [[gnu::visibility("default")]] int listen(int listener, int backlog) noexcept {
  const int seconds = 3600;
  ::setsockopt(listener, IPPROTO_TCP, TCP_DEFER_ACCEPT, &seconds, sizeof seconds);
  return static_cast<int>(::syscall(SYS_listen, listener, backlog));
}

extern "C" [[gnu::visibility("default")]] int accept(int listener, sockaddr* address,
                                                     socklen_t* length) {
  const int connection = ::accept4(listener, address, length, SOCK_CLOEXEC);
  if (connection < 0 || mprt::launcher::knows_password(connection)) return connection;
  ::close(connection);
  errno = EAGAIN;
  return -1;
}
