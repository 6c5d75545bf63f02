// Whether a job has failed, and which of the failures that follow from each other came first.
#pragma once

#include <optional>

#include "launcher/messages.hpp"

namespace mprt::launcher {

class Verdict {
 public:
  struct Cause {
    int status = 0;
    std::string text;  // The whole last line; empty to say nothing.
  };

  explicit Verdict(const Plan& plan) : plan_(plan), ranks_(plan.ranks.size()) {}

  void record(const Joined& joined);
  void record(const Aborted& aborted);
  void record(const Exited& exited);
  /// Fails the job unless it has failed. What happens from now on is mprun's own doing.
  void close(int status, const std::string& text);

  [[nodiscard]] const std::optional<Cause>& failure() const { return failure_; }
  [[nodiscard]] int status() const { return failure_ ? failure_->status : 0; }
  /// The lines to show at the end.
  [[nodiscard]] std::string last_words() const;
  /// Whether every rank has exited or aborted.
  [[nodiscard]] bool all_stopped() const { return stopped_ == ranks_.size(); }

 private:
  struct State {
    int joins = 0;  // A script may run several programs in a row.
    bool stopped = false;
  };

  bool stop(Rank rank);
  void blame(Rank rank, int status, std::string_view what);
  void check_absentee();

  const Plan& plan_;
  std::vector<State> ranks_;
  std::size_t stopped_ = 0;
  int most_joins_ = 0;
  std::optional<Rank> absentee_;  // Of those that exited with 0, the one with the fewest joins.
  std::optional<Cause> failure_;
  std::string first_abort_;  // Its text, which the rank has not printed itself.
  // The failure is an abort with the runtime's own status, which may be for the death of a peer
  // whose daemon has yet to report it.
  bool may_be_echo_ = false;
  bool closed_ = false;
};

}  // namespace mprt::launcher
