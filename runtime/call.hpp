// One call of the user's into the runtime. It holds the engine's lock, if threads need one, and is
// the only place where a rank waits: so a stuck rank can say in which call, and where.
#pragma once

#include "runtime/engine.hpp"

namespace mprt::runtime {

/// A place in the user's program.
struct Site {
  const void* place = nullptr;  // A file's name, or a return address if there is no line.
  std::uint32_t line = 0;
};

class Call {
 public:
  /// Calls may nest, as when a user's callback calls the runtime.
  [[gnu::always_inline]] Call(Engine& engine, const char* name, Site site = {})
      : engine_(engine), name_(name), site_(site), attended_(engine.idler().attended()) {
    if (attended_) [[unlikely]] {
      engine_.idler().begin_call(name);
    }
  }
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  [[gnu::always_inline]] ~Call() {
    if (attended_) [[unlikely]] {
      engine_.idler().end_call();
    }
  }

  [[nodiscard]] Engine& engine() const { return engine_; }
  [[nodiscard]] const char* name() const { return name_; }
  [[nodiscard]] Site site() const { return site_; }

  /// Makes progress until `done()`. Other threads may use the engine meanwhile.
  [[gnu::always_inline]] void wait_until(auto&& done, Goal goal = {}) {
    Idler::Spell spell;
    while (!done()) {
      if (engine_.progress()) {
        spell = {};
        engine_.idler().busy();
      } else {
        engine_.idler().idle(spell, *this, goal);
      }
    }
  }
  [[gnu::always_inline]] void wait(const pml::Request& request) {
    wait_until([&] { return request.done(); }, {.request = &request});
  }

  /// Makes what progress it can without waiting, and says whether `done()`.
  [[gnu::always_inline]] bool test(auto&& done) {
    constexpr int most_steps = 64;
    for (int step = 0; step < most_steps; ++step) {
      if (done()) return true;
      if (!engine_.progress()) {
        engine_.idler().found_nothing(*this);
        break;
      }
      engine_.idler().busy();
    }
    return done();
  }

 private:
  Engine& engine_;
  const char* name_;
  Site site_;
  bool attended_;
};

}  // namespace mprt::runtime
