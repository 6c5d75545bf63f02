#include "runtime/transports.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "btl/self/self.hpp"

namespace mprt::runtime {
namespace {

constexpr std::array kind_names{"self", "shm", "verbs", "tcp"};

}  // namespace

/// One kind of BTL, and the rank as that BTL sees it.
class Transports::Slot final : public btl::Host {
 public:
  Slot(Transports& owner, Kind kind) : owner_(owner), kind_(kind) {}
  virtual ~Slot() = default;

  [[nodiscard]] Rank rank() const override { return owner_.job_.rank(); }
  [[nodiscard]] int job_size() const override { return owner_.job_.size(); }
  [[nodiscard]] const std::vector<Rank>& neighbours() const override {
    return owner_.job_.neighbours();
  }
  std::string host_name(Rank peer) override { return owner_.job_.host_name(peer); }
  Poller& poller() override { return owner_.poller_; }
  void notice(const std::string& text) override { owner_.directory_.notice(text); }
  const Token& token() override { return owner_.directory_.token(); }
  Blob address_of(Rank peer) override { return owner_.directory_.address_of(peer, kind_); }

  btl::Inbox& attach(Rank peer, btl::Endpoint& endpoint) override {
    // A peer that calls first is answered by the same way.
    Route& route = owner_.routes_[peer];
    while (route.endpoint == nullptr && route.next < kind_) {
      const auto kind = static_cast<Kind>(route.next++);
      owner_.pass_over(peer, kind, owner_.obstacle(peer, kind).value_or("the peer passed it over"));
    }
    if (route.endpoint == nullptr) route = {&endpoint, kind_ + 1U, std::move(route.passed_over)};
    return owner_.pml_.attach(peer, endpoint);
  }

  void unreachable(Rank peer, const std::string& reason) override {
    Route& route = owner_.routes_[peer];
    if (route.endpoint == nullptr || route.next != kind_ + 1U) return;
    route.endpoint = nullptr;
    owner_.pass_over(peer, kind_, reason);
    owner_.pml_.reroute(peer, owner_.route(peer));
    complain(peer, reason);
  }

  /// A slower way than the user expects is worth a word, but not one for each peer.
  void complain(Rank peer, const std::string& reason) {
    if (std::exchange(complained_, true)) return;
    notice(fmt::format("not using {} to reach rank {} on {}: {}", kind_names[kind_],
                       number_of(peer), host_name(peer), reason));
  }

  std::string absence = "not named in MPRT_BTL";  // Why there is no BTL.
  bool started = false;

 private:
  Transports& owner_;
  Kind kind_;
  bool complained_ = false;

 public:
  std::unique_ptr<btl::Btl> btl;  // Last, so that it can use its host while it closes.
};

Transports::Transports(Job& job, Poller& poller, pml::Pml& pml, const Settings& settings)
    : job_(job), poller_(poller), pml_(pml), settings_(settings), directory_(job) {
  for (const Kind kind : {self, shm, verbs, tcp}) {
    slots_[kind] = std::make_unique<Slot>(*this, kind);
  }
}

Transports::~Transports() = default;

// A job on one host opens no network device unless shared memory falls short.
void Transports::start() {
  const bool one_host = job_.neighbours().size() == static_cast<std::size_t>(job_.size());
  slots_[self]->btl = btl::self::open(*slots_[self]);
  const btl::shm::SharedMemory* shared = nullptr;
  if (settings_.transports.shm && job_.neighbours().size() > 1) {
    open(shm, !settings_.transports.verbs && !settings_.transports.tcp, [&](btl::Host& host) {
      auto opened = btl::shm::open(host, settings_.shm);
      shared = opened.get();
      return opened;
    });
  }
  if (!one_host) open_network();
  exchange();

  const bool enough =
      shared != nullptr ? shared->complete() : job_.size() == 1 && settings_.transports.shm;
  if (one_host && !enough) {
    open_network();
    exchange();
  }
  directory_.stop_gathering();
}

void Transports::open_network() {
  const Settings::Transports& allowed = settings_.transports;
  if (allowed.verbs) {
    open(verbs, !allowed.tcp || !settings_.verbs.devices.empty(), [&](btl::Host& host) {
      auto opened = btl::verbs::open(host, settings_.verbs);
      if (!opened && !allowed.tcp) {
        fail(ErrorCode::unreachable, "this host has no RDMA device. Add tcp to MPRT_BTL.");
      }
      slots_[verbs]->absence = "this host has no RDMA device";
      return opened;
    });
  }
  if (allowed.tcp) {
    open(tcp, !slots_[verbs]->btl || !settings_.tcp.interfaces.empty(),
         [&](btl::Host& host) { return btl::tcp::open(host, settings_.tcp); });
  }
  networked_ = slots_[verbs]->btl || slots_[tcp]->btl;
}

void Transports::open(Kind kind, bool required, const Factory& factory) {
  Slot& slot = *slots_[kind];
  try {
    slot.btl = factory(slot);
  } catch (const Error& error) {
    if (required) fail(error.code(), "cannot use {}: {}", kind_names[kind], error.what());
    slot.absence = error.what();
    slot.notice(fmt::format("not using {}: {}", kind_names[kind], error.what()));
  }
}

void Transports::exchange() {
  std::vector<Blob> addresses;
  addresses.reserve(slots_.size());
  for (const auto& slot : slots_) addresses.push_back(slot->btl ? slot->btl->address() : Blob{});
  directory_.exchange(std::move(addresses), settings_.startup_timeout);
  for (const Kind kind : {shm, verbs, tcp}) {
    Slot& slot = *slots_[kind];
    if (!slot.btl || std::exchange(slot.started, true)) continue;
    slot.btl->start();
    polled_.push_back(slot.btl.get());
  }
}

std::optional<std::string> Transports::obstacle(Rank peer, Kind kind) {
  if (kind == self) return peer == job_.rank() ? std::nullopt : std::optional("");
  if (kind == shm && !std::ranges::binary_search(job_.neighbours(), peer)) return "another host";
  if (!slots_[kind]->btl) return slots_[kind]->absence;
  if (kind != shm && directory_.address_of(peer, kind).empty()) return "the peer does not have it";
  return std::nullopt;
}

void Transports::pass_over(Rank peer, Kind kind, const std::string& reason) {
  if (kind != self) routes_[peer].passed_over.push_back(kind_names[kind] + (": " + reason));
}

btl::Endpoint& Transports::route(Rank peer) {
  Route& route = routes_[peer];
  std::vector<std::pair<Kind, std::string>> refusals;
  while (route.endpoint == nullptr && route.next < kinds) {
    const auto kind = static_cast<Kind>(route.next++);
    if (const auto reason = obstacle(peer, kind)) {
      pass_over(peer, kind, *reason);
      continue;
    }
    try {
      route.endpoint = &slots_[kind]->btl->connect(peer);
      if (kind == self) polled_.push_back(slots_[self]->btl.get());
    } catch (const Error& error) {
      pass_over(peer, kind, error.what());
      refusals.emplace_back(kind, error.what());
    }
  }
  if (route.endpoint == nullptr) {
    fail(ErrorCode::unreachable, "no transport reaches rank {} on {}.\n{}", number_of(peer),
         job_.host_name(peer), join(route.passed_over, "\n"));
  }
  for (const auto& [kind, reason] : refusals) slots_[kind]->complain(peer, reason);
  return *route.endpoint;
}

void Transports::for_each_btl(auto&& visit) const {
  for (const auto& slot : slots_) {
    if (slot->btl) visit(*slot->btl);
  }
}

void Transports::prepare_to_sleep() { for_each_btl(std::mem_fn(&btl::Btl::prepare_to_sleep)); }
void Transports::woken() { for_each_btl(std::mem_fn(&btl::Btl::woken)); }
void Transports::expect_hangups() { for_each_btl(std::mem_fn(&btl::Btl::expect_hangups)); }

bool Transports::drained() {
  bool all = true;
  for_each_btl([&](btl::Btl& btl) { all &= btl.drained(); });
  return all;
}

void Transports::keep(MutableBytes memory) {
  for_each_btl([&](btl::Btl& btl) { btl.keep(memory); });
}

void Transports::forget(MutableBytes memory) {
  for_each_btl([&](btl::Btl& btl) { btl.forget(memory); });
}

btl::Counters Transports::counters() const {
  btl::Counters all;
  for_each_btl([&](btl::Btl& btl) { std::ranges::move(btl.counters(), std::back_inserter(all)); });
  return all;
}

}  // namespace mprt::runtime
