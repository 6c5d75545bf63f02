#include "runtime/engine.hpp"

#include "base/error.hpp"
#include "base/text.hpp"
#include "runtime/call.hpp"
#include "runtime/explain/recorder.hpp"
#include "runtime/explain/witness.hpp"

namespace mprt::runtime {

Engine::Engine(std::unique_ptr<Job> job, const Environment& environment)
    : job_(std::move(job)),
      settings_(settings_or_abort(environment)),
      pml_(transports_, job_->size(), settings_.pml),
      transports_(*job_, poller_, pml_, settings_),
      idler_(*this, poller_, settings_.spin_time) {
  try {
    for (const std::string& warning : misspelt_settings(environment)) transports_.notice(warning);
    witness_ = std::make_unique<Witness>(*this);
    recorder_ = Recorder::make(*this, environment.contains(explain::trace_variable));
    transports_.start();
    if (job_->oversubscribed()) idler_.share_cores();
  } catch (const std::exception& error) {
    abort(1, error.what());
  }

  // The first contexts are the same on every rank.
  const pml::Context shared = new_context();
  std::vector<pml::Address> everyone;
  everyone.reserve(static_cast<std::size_t>(job_->size()));
  for (int rank = 0; rank < job_->size(); ++rank) everyone.push_back({Rank{rank}, shared});
  world_ = std::make_shared<Communicator>(*this, std::move(everyone), number_of(job_->rank()));
  world_->name = "MPI_COMM_WORLD";
  self_ = std::make_shared<Communicator>(*this,
                                         std::vector{pml::Address{job_->rank(), new_context()}}, 0);
  self_->name = "MPI_COMM_SELF";
}

Engine::~Engine() = default;

Settings Engine::settings_or_abort(const Environment& environment) const {
  try {
    return read_settings(environment);
  } catch (const Error& error) {
    job_->abort(1, error.what());  // It is the same on every rank, so none is named.
    std::abort();
  }
}

// Receives stay posted to the end, for a send whose request was freed may still be on its way.
void Engine::finalize(Call& call) {
  try {
    pml_.close();
    call.wait_until([&] { return pml_.quiet() && transports_.drained(); });
    if (recorder_) recorder_->hand_in();
    transports_.expect_hangups();
    job_->begin_fence([this] { idler_.wake(); });
    call.wait_until([&] { return job_->fence_passed(); });
    while (progress()) continue;
    mention_unreceived();
    if (recorder_) recorder_->conclude();
    job_->leave();
  } catch (const std::exception& error) {
    abort(1, error.what());
  }
}

void Engine::mention_unreceived() {
  std::size_t count = 0;
  const pml::Message* first = nullptr;
  for (const auto* messages : {&pml_.unexpected(), &pml_.declined()}) {
    for (const pml::Message& message : *messages) {
      if (count++ == 0) first = &message;
    }
  }
  if (first == nullptr) return;
  const pml::Envelope envelope = first->envelope;
  const Communicator* communicator = communicator_of(envelope.context);
  const bool named = communicator != nullptr && !communicator->name.empty();
  transports_.notice(
      fmt::format("{} never received: {} from rank {} {}{}.",
                  count == 1 ? "a message was" : fmt::format("{} messages were", count),
                  (count == 1 ? "" : "the first is ") + format_size(first->size), envelope.source,
                  coll::is_collective(envelope.context) ? "in a collective"
                                                        : fmt::format("with tag {}", envelope.tag),
                  named ? " on " + communicator->name : ""));
}

pml::Context Engine::new_context() {
  if (context_pairs_ == coll::max_context_pairs) {
    fail(ErrorCode::system, "this rank has made 2 billion communicators, and can make no more.");
  }
  return coll::user_context(context_pairs_++);
}

const Communicator* Engine::communicator_of(pml::Context context) const {
  for (const Communicator& communicator : communicators_) {
    if (coll::pair_of(communicator.context()) == coll::pair_of(context)) return &communicator;
  }
  return nullptr;
}

void Engine::abort(int status, std::string_view text) const {
  if (recorder_) recorder_->salvage();
  job_->abort(status, locate(text));
  std::abort();
}

std::string Engine::locate(std::string_view text) const { return runtime::locate(*job_, text); }

std::string Engine::describe_truncation(const pml::Request& receive) {
  return fmt::format(
      "the message from rank {} with tag {} has {} bytes, but the receive buffer holds only {}. "
      "Use a larger buffer, or probe for the size first.",
      receive.envelope.source, receive.envelope.tag, receive.size, receive.buffer.size);
}

}  // namespace mprt::runtime
