#include "launcher/messages.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"

namespace mprt::launcher {
namespace {

template <class T>
concept Scalar = std::is_integral_v<T> || std::is_enum_v<T>;

void expect(bool sound) {
  if (!sound) fail(ErrorCode::protocol, "the connection carries bytes that are not mprun's.");
}

struct Writer {
  std::string bytes;

  void operator()(auto&... values) { (write(values), ...); }
  void write(Scalar auto value) { bytes.append(reinterpret_cast<char*>(&value), sizeof value); }
  void write(std::string& text) {
    write(static_cast<std::uint32_t>(text.size()));
    bytes += text;
  }
  template <class T>
  void write(std::vector<T>& items) {
    write(static_cast<std::uint32_t>(items.size()));
    for (T& item : items) write(item);
  }
  template <class T>
  auto write(T& record) -> decltype(record.fields(*this)) {
    record.fields(*this);
  }
};

struct Reader {
  std::string_view bytes;

  std::string_view take(std::size_t size) {
    expect(size <= bytes.size());
    return std::exchange(bytes, bytes.substr(size)).substr(0, size);
  }
  template <Scalar T>
  T take() {
    return load<T>(reinterpret_cast<const std::byte*>(take(sizeof(T)).data()));
  }

  void operator()(auto&... values) { (read(values), ...); }
  template <Scalar T>
  void read(T& value) {
    value = take<T>();
  }
  void read(bool& value) { value = take<std::uint8_t>() != 0; }
  void read(std::string& text) { text = take(take<std::uint32_t>()); }
  template <class T>
  void read(std::vector<T>& items) {
    // Each item takes bytes, so a false count cannot make this allocate much.
    for (auto count = take<std::uint32_t>(); count > 0; --count) read(items.emplace_back());
  }
  template <class T>
  auto read(T& record) -> decltype(record.fields(*this)) {
    record.fields(*this);
  }
};

template <std::size_t... kinds>
Message blank(std::size_t kind, std::index_sequence<kinds...> /*all*/) {
  Message message;
  expect(((kind == kinds && (message.emplace<kinds>(), true)) || ...));
  return message;
}

/// Whether every index in it can be followed.
bool consistent(const Launch& launch) {
  const Plan& plan = launch.plan;
  return launch.host < plan.hosts.size() && plan.ranks.size() <= max_ranks &&
         plan.binding.cpus_per_rank > 0 &&
         std::none_of(plan.programs.begin(), plan.programs.end(),
                      [](const Program& program) { return program.arguments.empty(); }) &&
         std::all_of(plan.ranks.begin(), plan.ranks.end(), [&](const Placement& rank) {
           return rank.host < plan.hosts.size() && rank.program < plan.programs.size();
         });
}

}  // namespace

std::string encode(Message message) {
  Writer body;
  body.write(static_cast<std::uint8_t>(message.index()));
  std::visit([&](auto& each) { body.write(each); }, message);
  body.bytes += '\n';
  if (body.bytes.size() > max_frame_size) {
    fail(ErrorCode::launch, "the job is too large for mprun. Use `srun --mpi=pmix`.");
  }
  Writer frame;
  frame.write(body.bytes);
  return std::move(frame.bytes);
}

std::optional<Message> decode(std::string_view& bytes) {
  if (bytes.size() < sizeof(std::uint32_t)) return std::nullopt;
  Reader frame{bytes};
  const auto size = frame.take<std::uint32_t>();
  expect(size <= max_frame_size);
  if (size > frame.bytes.size()) return std::nullopt;

  Reader body{frame.take(size)};
  Message message =
      blank(body.take<std::uint8_t>(), std::make_index_sequence<std::variant_size_v<Message>>());
  std::visit([&](auto& each) { body.read(each); }, message);
  const auto* launch = std::get_if<Launch>(&message);
  expect(body.bytes == "\n" && (launch == nullptr || consistent(*launch)));
  bytes = frame.bytes;
  return message;
}

}  // namespace mprt::launcher
