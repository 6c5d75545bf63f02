#include "base/random.hpp"

#include <unistd.h>

#include "base/error.hpp"

namespace mprt {

Token Token::random() {
  Token token;
  checked(::getentropy(token.bytes.data(), token.bytes.size()), "read random bytes");
  return token;
}

bool Token::operator==(const Token& other) const {
  std::byte difference{};
  for (std::size_t i = 0; i < bytes.size(); ++i) difference |= bytes[i] ^ other.bytes[i];
  return difference == std::byte{};
}

}  // namespace mprt
