// Sequence numbers wrap round in the tag, so two collectives with the same one must not run at
// once. Nonblocking ones take turns, in the order in which every rank started them.
#include "coll/background.hpp"

#include "base/error.hpp"
#include "pml/pml.hpp"

namespace mprt::coll {

Background::Background(std::shared_ptr<Team> team, Plan plan, Use use)
    : team_(std::move(team)),
      plan_(std::move(plan)),
      use_(use),
      sequence_(use == Use::once ? team_->next_sequence_++ : team_->next_persistent_++) {}

Background::~Background() {
  if (done() || !operation_) return;
  operation_->abandon();
  team_->commons().remains.push_back(std::make_shared<Task>(std::move(task_)));
}

void Background::start() {
  Team& team = *team_;
  if (use_ == Use::once) {
    if (!team.admits(sequence_) || !team.queued_.empty()) return team.queued_.push_back(*this);
    return launch();
  }
  if (team.next_persistent_ > tag::sequences) {
    for (const Background& other : team.persisting_) {
      if ((other.sequence_ - sequence_) % tag::sequences != 0) continue;
      fail(ErrorCode::invalid_argument,
           "persistent collectives #{} and #{} of one communicator cannot be active at once, since "
           "their numbers differ by a multiple of {}. Make one of them on a duplicate.",
           other.sequence_, sequence_, tag::sequences);
    }
  }
  launch();
}

void Background::launch() {
  const bool once = use_ == Use::once;
  task_ = plan_(operation_.emplace(*team_, sequence_, once ? 0 : tag::apart));
  (once ? team_->running_ : team_->persisting_).push_back(*this);
  watch();
}

void Background::watch() {
  if (pml::Request* request = operation_ ? operation_->awaited() : nullptr) {
    return team_->commons().pml.notify(*request, *this);
  }
  task_ = {};
  unlink();
}

void Background::finished(pml::Request& /*request*/) {
  if (operation_) operation_->advance();
  watch();
  List<Background>& queued = team_->queued_;
  while (!queued.empty() && team_->admits(queued.front().sequence_)) queued.pop_front().launch();
}

}  // namespace mprt::coll
