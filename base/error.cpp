#include "base/error.hpp"

#include <system_error>

namespace mprt {

void fail_with(ErrorCode code, fmt::string_view format, fmt::format_args arguments) {
  throw Error(code, fmt::vformat(format, arguments));
}

std::string errno_text(int number) { return std::generic_category().message(number); }

void fail_errno(std::string_view action, int number) {
  const char* remedy = number == EMFILE ? " Raise `ulimit -n`." : "";
  fail(ErrorCode::system, "cannot {}: {}.{}", action, errno_text(number), remedy);
}

}  // namespace mprt
