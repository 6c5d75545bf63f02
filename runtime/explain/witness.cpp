#include "runtime/explain/witness.hpp"

#include <fmt/core.h>

#include <cstdio>

#include "explain/picture.hpp"
#include "runtime/call.hpp"
#include "runtime/explain/snapshot.hpp"
#include "runtime/explain/threads.hpp"

namespace mprt::runtime {
namespace {

using namespace std::chrono_literals;
using explain::State;

constexpr auto between_looks = 250ms;

/// What the program has printed helps to explain a hang, and would be lost with the process.
void flush_output() {
  if (::ftrylockfile(stdout) != 0) return;
  std::fflush(stdout);
  ::funlockfile(stdout);
}

}  // namespace

Witness::Witness(Engine& engine)
    : engine_(engine),
      line_(engine.job().launcher_socket()),
      next_look_(Clock::now() + between_looks),
      since_(Clock::now()) {}

void Witness::polling(const Call& call) {
  const auto now = coarse_time();
  if (now < next_polling_look_) return;
  next_polling_look_ = now + between_looks;
  Vigil vigil(call, {}, 0);
  List<Vigil> alone;
  alone.push_back(vigil);
  look(alone, State::polling, Clock::now());
}

// A thread that has not checked its wait in this epoch is being woken, and will come here itself.
void Witness::look_if_settled(const List<Vigil>& vigils, std::uint64_t epoch,
                              Clock::time_point now) {
  bool settled = true;
  for (const Vigil& vigil : vigils) settled &= vigil.epoch == epoch;
  if (!settled && now < next_look_ + 2 * between_looks) return;
  next_look_ = now + between_looks;
  look(vigils, settled ? State::blocked : State::active, now);
}

void Witness::look(const List<Vigil>& vigils, State state, Clock::time_point now) {
  while (const auto packet = line_.receive()) {
    if (const auto* question = std::get_if<explain::Question>(&*packet)) question_ = *question;
  }
  const pml::Traffic traffic = engine_.pml().traffic();
  const bool busy = traffic.sent != pulse_.sent || traffic.received != pulse_.received;
  // A rank that has polled may since have computed.
  if (busy || (pulse_.state == State::polling) != (state == State::polling)) {
    since_ = now;
    printed_ = false;
  }
  // Judging visits every request, which a busy rank is spared.
  if (state == State::blocked) state = busy && !question_ ? State::active : judge(vigils);
  const explain::Pulse before = std::exchange(pulse_, {state, traffic.sent, traffic.received});

  if (question_) {
    if (pulse_.stuck()) flush_output();
    const explain::Answer answer{question_->round, take_snapshot(engine_, vigils, pulse_)};
    if (line_.send(answer, Line::Patience::none)) {
      question_.reset();
      told_ = pulse_;
    }
  } else if (pulse_.stuck() && pulse_ != told_ && line_.send(pulse_, Line::Patience::none)) {
    told_ = pulse_;
  }

  if (printed_) return;
  const std::chrono::seconds patience = engine_.settings().explain_after;
  if (patience != 0s) {
    if (now - since_ < patience) return;
    return print(vigils, fmt::format("no message has come or gone for {} s.", patience.count()));
  }
  // A job of one needs no launcher to prove it stuck.
  if (!line_.connected() && engine_.job().size() == 1 && state == State::blocked &&
      pulse_ == before && pulse_.sent == pulse_.received) {
    print(vigils,
          "deadlock: the job has no other rank that could end this wait. For more ranks, start it "
          "with `mprun -n N`.");
  }
}

State Witness::judge(const List<Vigil>& vigils) const {
  const pml::Pml& pml = engine_.pml();
  if (pml.moving()) return State::active;
  // Without a probe or a request, the wait is for something that the PML knows nothing of.
  bool has_cause = false;
  pml.for_each_request([&](const pml::Request& request) { has_cause |= !request.done(); });
  for (const Vigil& vigil : vigils) {
    if (vigil.goal.has_deadline) return State::active;
    has_cause |= vigil.goal.probe != nullptr;
  }
  if (pml.closed()) return pml.quiet() ? State::finalizing : State::blocked;
  if (engine_.idler().threaded() && !all_threads_wait(vigils)) return State::threaded;
  return has_cause ? State::blocked : State::active;
}

void Witness::print(const List<Vigil>& vigils, std::string_view heading) {
  printed_ = true;
  flush_output();
  const Job& job = engine_.job();
  const explain::Snapshots own{{job.rank(), take_snapshot(engine_, vigils, pulse_)}};
  const std::string text =
      fmt::format("mprt: {}\n{}", engine_.locate(heading),
                  explain::draw_picture(own, static_cast<std::size_t>(job.size())));
  std::fputs(text.c_str(), stderr);
}

}  // namespace mprt::runtime
