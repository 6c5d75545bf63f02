#include "tests/core/scenario.hpp"

#include <cstdio>
#include <map>

#include "base/text.hpp"

namespace mprt::test {
namespace {

auto& scenarios() {
  static std::map<std::string, std::pair<void (*)(Scene&), Threads>> all;
  return all;
}

}  // namespace

Scenario::Scenario(const char* name, void (*play)(Scene&), Threads threads) noexcept {
  scenarios()[name] = {play, threads};
}

std::vector<std::size_t> Scene::sizes() const {
  std::vector<std::size_t> all;
  for (const std::string& argument : arguments) {
    const std::vector<std::string> ends = split(argument, '-');
    const std::size_t last = parse_size(ends.back()).value();
    for (std::size_t size = parse_size(ends[0]).value(); size <= last; ++size) all.push_back(size);
  }
  return all;
}

void check(bool held, Site site) {
  if (held) return;
  std::fprintf(stderr, "%s:%u: check failed\n", site.file, site.line);
  std::_Exit(70);
}

Blob patterned(std::size_t size, std::uint64_t seed) {
  Blob bytes(size);
  fill_pattern(bytes, seed);
  return bytes;
}

}  // namespace mprt::test

int main(int count, char** words) {
  const auto [play, threads] = mprt::test::scenarios().at(count > 1 ? words[1] : "");
  try {
    mprt::Runtime runtime(threads);
    mprt::test::Scene scene{runtime, runtime.world(), {words + 2, words + count}};
    play(scene);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 71;
  }
}
