#include "launcher/head/lines.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace mprt::launcher {
namespace {

constexpr std::size_t stdio_buffer = 4 * KiB;
constexpr std::size_t longest_held_line = 64 * KiB;
constexpr std::size_t most_held = 64 * MiB;
constexpr int most_ticks_held = 3;

}  // namespace

void Lines::add(Source source, std::string_view data) {
  const bool was_held = open_ && !sources_[*open_].closed;
  Pending& pending = sources_[source];
  pending.text += data;
  pending.closed = data.empty();
  pending.binary |= data.find('\0') != std::string::npos;
  pending.cut_by_buffer = cut_by_buffer(source.first, data.size());
  held_ += data.size();
  if (!pending.text.empty()) waiting_.insert(source);
  if (!was_held) return show({source});  // The others have nothing new to show.
  if (held_ > most_held && open_ != source) interrupt();
  flush();
}

bool Lines::cut_by_buffer(Rank rank, std::size_t size) const {
  if (destination_ == Destination::terminal || size < stdio_buffer) return false;
  const bool may_prompt = destination_ == Destination::pipe && rank == Rank{0};
  return !may_prompt || size % stdio_buffer == 0;
}

void Lines::announce(std::string_view text) {
  interrupt();
  write_(text);
  flush();
}

void Lines::tick() {
  if (!open_ || waiting_.empty() || ++ticks_held_ < most_ticks_held) return;
  ticks_held_ = 0;
  const auto showable = [&](Source source) {
    const Pending& pending = sources_[source];
    return !pending.cut_by_buffer || pending.text.find('\n') != std::string::npos;
  };
  if (std::none_of(waiting_.begin(), waiting_.end(), showable)) return;
  interrupt();
  flush();
}

void Lines::finish() {
  for (auto& [source, pending] : sources_) pending.closed = true;
  flush();
}

void Lines::flush() {
  if (open_) {
    const Pending& holder = sources_[*open_];
    const std::size_t end = holder.text.find('\n');
    emit(*open_, end == std::string::npos ? holder.text.size() : end + 1);
    if (open_ && !holder.closed) return;
  }
  ticks_held_ = 0;
  show({waiting_.begin(), waiting_.end()});
}

void Lines::show(const std::vector<Source>& ready) {
  for (const Source& source : ready) emit(source, sources_[source].text.rfind('\n') + 1);
  for (const Source& source : ready) {
    const Pending& pending = sources_[source];
    if (pending.cut_by_buffer && !pending.closed && pending.text.size() < longest_held_line) {
      continue;
    }
    emit(source, pending.text.size());
    if (open_ == source && !pending.closed) return;
  }
}

void Lines::emit(Source source, std::size_t size) {
  if (size == 0) return;
  if (open_ != source) interrupt();
  std::string& text = sources_[source].text;
  for (std::string_view rest(text.data(), size); !rest.empty();) {
    const std::size_t end = tagged_ ? rest.find('\n') : std::string::npos;
    const std::string_view part =
        rest.substr(0, end == std::string::npos ? std::string::npos : end + 1);
    if (tagged_ && !open_) write_(fmt::format("[{}] ", number_of(source.first)));
    write_(part);
    open_ = source;
    if (part.ends_with('\n')) open_.reset();
    rest.remove_prefix(part.size());
  }
  text.erase(0, size);
  held_ -= size;
  if (text.empty()) waiting_.erase(source);
}

void Lines::interrupt() {
  if (open_ && (tagged_ || !sources_[*open_].binary)) write_("\n");
  open_.reset();
}

}  // namespace mprt::launcher
