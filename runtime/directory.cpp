#include "runtime/directory.hpp"

#include <cstdio>

#include "base/error.hpp"
#include "btl/btl.hpp"

namespace mprt::runtime {
namespace {

/// The start of a card. Fields follow, each after its length: the addresses, then the notices.
struct Heading {
  std::uint32_t version = btl::wire_version;
  std::uint32_t addresses = 0;
  Token token;
};

using Length = std::uint32_t;

std::string key_of(int exchange) { return fmt::format("mprt.card.{}", exchange); }

}  // namespace

Blob Directory::write(const Card& card) {
  Blob blob = blob_of(
      Heading{.addresses = static_cast<std::uint32_t>(card.addresses.size()), .token = card.token});
  const auto append = [&](Bytes field) {
    for (const std::byte byte : blob_of(static_cast<Length>(field.size()))) blob.push_back(byte);
    blob.insert(blob.end(), field.begin(), field.end());
  };
  for (const Blob& address : card.addresses) append(address);
  for (const std::string& text : card.notices) append(std::as_bytes(std::span(text)));
  return blob;
}

Directory::Card Directory::read(Bytes bytes, Rank peer) {
  const auto require = [&](bool sound) {
    if (sound) return;
    fail(ErrorCode::launch, "rank {} runs another version of mprt. Install the same on every host.",
         number_of(peer));
  };
  const auto take = [&](std::size_t size) {
    require(size <= bytes.size());
    return std::exchange(bytes, bytes.subspan(size)).first(size);
  };
  const auto heading = load<Heading>(take(sizeof(Heading)).data());
  require(heading.version == btl::wire_version);
  Card card{.token = heading.token};
  while (!bytes.empty()) {
    const Bytes field = take(load<Length>(take(sizeof(Length)).data()));
    if (card.addresses.size() < heading.addresses) {
      card.addresses.emplace_back(field.begin(), field.end());
    } else {
      card.notices.emplace(reinterpret_cast<const char*>(field.data()), field.size());
    }
  }
  return card;
}

void Directory::exchange(std::vector<Blob> addresses, std::chrono::seconds patience) {
  cards_ = {{job_.rank(), {token_, std::move(addresses), gathered_}}};
  job_.exchange(key_of(++exchanges_), write(cards_[job_.rank()]), patience);
  token_ = card_of(Rank{0}).token;
  for (const Rank speaker : {Rank{0}, job_.neighbours().front()}) {
    if (speaker == job_.rank() || gathered_.empty()) continue;
    for (const std::string& text : card_of(speaker).notices) said_.insert(text);
  }
  print_gathered();
}

const Directory::Card& Directory::card_of(Rank peer) {
  auto found = cards_.find(peer);
  if (found == cards_.end()) {
    found = cards_.emplace(peer, read(job_.lookup(peer, key_of(exchanges_)), peer)).first;
  }
  return found->second;
}

const Blob& Directory::address_of(Rank peer, std::size_t index) {
  return card_of(peer).addresses.at(index);
}

void Directory::notice(const std::string& text) {
  gathered_.insert(text);
  if (!gathering_) print_gathered();
}

void Directory::stop_gathering() {
  gathering_ = false;
  print_gathered();
}

void Directory::print_gathered() {
  for (const std::string& text : std::exchange(gathered_, {})) {
    if (!said_.insert(text).second) continue;
    std::fputs(fmt::format("mprt: {}\n", locate(job_, text)).c_str(), stderr);
  }
}

std::string locate(Job& job, std::string_view text) {
  std::string located =
      fmt::format("rank {} on {}: ", number_of(job.rank()), job.host_name(job.rank()));
  for (const char letter : text) {
    located += letter;
    if (letter == '\n') located += "      ";
  }
  return located;
}

}  // namespace mprt::runtime
