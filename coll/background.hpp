// A nonblocking or persistent collective: it advances whenever the PML makes progress.
#pragma once

#include <functional>
#include <optional>

#include "coll/task.hpp"

namespace mprt::coll {

class Background final : public Link<>, private pml::Waiter {
 public:
  /// Begins the collective, at each start(). It owns what the algorithm refers to.
  using Plan = std::function<Task(Operation&)>;
  enum class Use { once, repeatedly };

  /// Takes its place in the order of the team's collectives.
  Background(std::shared_ptr<Team> team, Plan plan, Use use);
  ~Background();

  /// Only while done(), and only once unless it is for repeated use.
  void start();
  /// True before the first start too.
  [[nodiscard]] bool done() const { return !linked(); }
  /// Once done(): throws if the ranks disagreed on a size.
  void check() const {
    if (operation_) operation_->check();
  }

  [[nodiscard]] std::uint32_t sequence() const { return sequence_; }

 private:
  void finished(pml::Request& request) override;
  void launch();
  void watch();

  std::shared_ptr<Team> team_;
  Plan plan_;
  Use use_;
  std::uint32_t sequence_;
  std::optional<Operation> operation_;
  Task task_;
};

}  // namespace mprt::coll
