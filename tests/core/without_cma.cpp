// Runs a program as a container might: without_cma read|write|both PROGRAM [ARGUMENT...]
#include <unistd.h>

#include <cerrno>
#include <string_view>

#include "tests/core/filter.hpp"

int main(int count, char** words) {
  if (count < 3) return 2;
  const std::string_view which = words[1];
  std::vector<std::uint32_t> calls;
  if (which != "write") calls.push_back(SYS_process_vm_readv);
  if (which != "read") calls.push_back(SYS_process_vm_writev);
  if (!mprt::test::filter_calls(calls, SECCOMP_RET_ERRNO | EPERM, SECCOMP_RET_ALLOW)) return 3;
  ::execv(words[2], words + 2);
  return 127;
}
