// Merges the output of many ranks into one file without tearing lines.
//
// An unfinished line, such as a prompt, is shown at once and holds the file: the others wait for
// its end. If that takes long, it is ended for them with a newline, unless it is binary.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "launcher/messages.hpp"

namespace mprt::launcher {

class Lines {
 public:
  using Source = std::pair<Rank, Stream>;

  /// What the output goes to, which decides whether an unfinished line may be a prompt.
  enum class Destination { terminal, pipe, file };

  Lines(bool tagged, Destination destination, std::function<void(std::string_view)> write)
      : tagged_(tagged), destination_(destination), write_(std::move(write)) {}

  /// No data closes the source.
  void add(Source source, std::string_view data);
  /// Writes mprun's own lines, at once.
  void announce(std::string_view text);
  /// To be called once a second while the file takes data.
  void tick();
  /// Writes all that is held.
  void finish();

 private:
  struct Pending {
    std::string text;
    bool closed = false;
    bool binary = false;
    bool cut_by_buffer = false;  // Its unfinished line was not flushed on purpose.
  };

  [[nodiscard]] bool cut_by_buffer(Rank rank, std::size_t size) const;
  void flush();
  void show(const std::vector<Source>& ready);
  void emit(Source source, std::size_t size);
  void interrupt();

  bool tagged_;
  Destination destination_;
  std::function<void(std::string_view)> write_;
  std::map<Source, Pending> sources_;
  std::set<Source> waiting_;    // Those with text.
  std::optional<Source> open_;  // Whose line is unfinished in the file.
  std::size_t held_ = 0;
  int ticks_held_ = 0;
};

}  // namespace mprt::launcher
