#include "launcher/head/observer.hpp"

namespace mprt::launcher {

std::vector<std::unique_ptr<Observer>> make_observers(const Options& /*options*/, Plan& /*plan*/,
                                                      JobControl& /*job*/) {
  return {};
}

}  // namespace mprt::launcher
