// One run of a collective on one rank. Its algorithm is a coroutine (task.hpp) that sends, receives
// and awaits through a Circle. Whoever drives it waits for awaited() and then calls advance():
// runtime/collective.hpp does so for a blocking call, and background.hpp for the others.
#pragma once

#include <coroutine>

#include "coll/team.hpp"
#include "pml/request.hpp"

namespace mprt::coll {

class Circle;

class Operation {
 public:
  /// The communicator's next collective.
  explicit Operation(Team& team) : Operation(team, team.next_sequence_++) {}
  Operation(Team& team, std::uint32_t sequence, std::uint32_t tag_flags = 0)
      : team_(team), sequence_(sequence), tag_(static_cast<int>(tag_flags)) {}
  Operation(const Operation&) = delete;
  Operation& operator=(const Operation&) = delete;

  /// Names the collective, before its first message, and gives the whole local group. `variant` is
  /// whatever else the ranks must agree on and cannot tell from the size of a message.
  [[gnu::always_inline]] Circle begin(Kind kind, int root = no_root, std::uint64_t bytes = 0,
                                      std::uint32_t variant = 0, std::uint16_t reducer = 0);

  [[nodiscard]] Team& team() const { return team_; }
  [[nodiscard]] const Tuning& tuning() const { return team_.commons_.tuning; }
  [[nodiscard]] const Crew& everyone() const { return team_.everyone_; }
  [[nodiscard]] const Crew& remote() const { return team_.remote_; }
  /// Null unless working host by host saves messages between hosts.
  [[nodiscard]] const Hosts* hosts() const { return team_.hosts_.get(); }

  /// Null once the algorithm has ended.
  [[nodiscard]] pml::Request* awaited() const { return collected_ < goal_ ? oldest_ : nullptr; }
  /// Releases the awaited requests that are done. False if the algorithm cannot go on, now or ever.
  bool collect();
  void advance() {
    if (collect()) suspended_.resume();
  }
  /// Whether the algorithm ends early, because ranks disagreed on a size. If so, check() throws.
  [[nodiscard]] bool failed() const { return failed_; }
  void check() const {
    if (failed_) [[unlikely]] {
      throw_mismatch();
    }
  }
  /// Gives up the messages of an algorithm that will not be advanced again.
  void abandon();
  /// For an exception that has left the algorithm. Other ranks wait for this one, and messages are
  /// on their way into its scratch memory, so nothing can go on.
  [[noreturn, gnu::cold]] void end_job() const;

 private:
  friend Circle;

  struct Mismatch {
    int source;
    std::uint64_t sent;
    std::uint64_t expected;
  };

  void send(const Crew& crew, int to, std::byte* base, std::uint64_t size, const Layout* layout);
  void receive(const Crew& crew, int from, std::byte* base, std::uint64_t size,
               const Layout* layout);
  void copy(const Buffer& from, const Buffer& to);
  void track(pml::Request& request);
  [[gnu::cold]] void note(const Mismatch& mismatch);
  [[noreturn, gnu::cold]] void throw_mismatch() const;

  Team& team_;
  std::uint32_t sequence_;
  int tag_;
  // The requests in flight form a queue, linked through Request::owner.
  pml::Request* oldest_ = nullptr;
  pml::Request* newest_ = nullptr;
  std::uint64_t posted_ = 0;
  std::uint64_t collected_ = 0;
  std::uint64_t goal_ = 0;
  std::coroutine_handle<> suspended_;
  bool failed_ = false;
  Mismatch mismatch_;
};

/// An operation among one crew. Messages between two members match in the order of posting.
class Circle {
 public:
  /// A point in the order in which messages were posted.
  enum class Mark : std::uint64_t {};

  struct [[nodiscard]] Arrival {
    Operation* operation;

    [[nodiscard]] bool await_ready() const {
      const pml::Request* next = operation->awaited();
      return (next == nullptr || next->done()) && operation->collect();
    }
    void await_suspend(std::coroutine_handle<> handle) const { operation->suspended_ = handle; }
    void await_resume() const {}
  };

  Circle(Operation& operation, const Crew& crew) : operation_(&operation), crew_(&crew) {}

  [[nodiscard]] Operation& operation() const { return *operation_; }
  [[nodiscard]] const Crew& crew() const { return *crew_; }
  [[nodiscard]] int size() const { return crew_->size; }
  [[nodiscard]] int rank() const { return crew_->rank; }
  /// The member so many places on, round the circle. `distance` is from -size() to size().
  [[nodiscard]] int ahead(int distance) const { return (rank() + distance + size()) % size(); }
  [[nodiscard]] const Tuning& tuning() const { return operation_->tuning(); }
  [[nodiscard]] Memory& memory() const { return operation_->team_.commons().memory; }
  [[nodiscard]] std::uint64_t segment() const {
    return crew_->one_host ? tuning().segment : tuning().far_segment;
  }
  [[nodiscard]] Circle among(const Crew& crew) const { return {*operation_, crew}; }
  /// The other group of an intercommunicator.
  [[nodiscard]] Circle across() const { return among(operation_->remote()); }

  void send(int to, const Buffer& data) const {
    operation_->send(*crew_, to, data.base, data.size, data.layout);
  }
  void send(int to, const std::byte* data, std::uint64_t size) const {
    send(to, Buffer::of({data, size}));
  }
  /// The message must fill the buffer exactly.
  void receive(int from, const Buffer& into) const {
    operation_->receive(*crew_, from, into.base, into.size, into.layout);
  }
  /// A message to oneself. It is nothing if the two are the same, as they are "in place".
  void copy(const Buffer& from, const Buffer& to) const { operation_->copy(from, to); }

  [[nodiscard]] Mark mark() const { return Mark{operation_->posted_}; }
  /// To be awaited: the messages before the mark. After a mismatch, the algorithm is not resumed.
  Arrival reach(Mark mark) const {
    operation_->goal_ = static_cast<std::uint64_t>(mark);
    return {operation_};
  }
  /// Every algorithm awaits this last, so that no message outlives its memory.
  Arrival all() const { return reach(mark()); }

 private:
  Operation* operation_;
  const Crew* crew_;
};

inline Circle Operation::begin(Kind kind, int root, std::uint64_t bytes, std::uint32_t variant,
                               std::uint16_t reducer) {
  if (!team_.surveyed_) [[unlikely]] {
    team_.survey();
  }
  if (tag_ != tag::apart) {
    team_.history_[team_.begun_++ % Team::remembered] = {sequence_, kind, reducer, root, bytes};
  }
  // The factors are odd, so a difference in any one term shows unless it is a multiple of 1024.
  const std::uint32_t hash = static_cast<std::uint32_t>(root) + 37U * reducer + 613U * variant;
  tag_ |= tag::make(sequence_ % tag::sequences, kind, hash);
  return {*this, team_.everyone_};
}

}  // namespace mprt::coll
