#include "launcher/messages.hpp"

#include <algorithm>
#include <utility>

#include "base/record.hpp"

namespace mprt::launcher {
namespace {

using record::expect;
using record::Reader;
using record::Writer;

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
  body.write(message);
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
  Message message;
  body.read(message);
  const auto* launch = std::get_if<Launch>(&message);
  expect(body.bytes == "\n" && (launch == nullptr || consistent(*launch)));
  bytes = frame.bytes;
  return message;
}

}  // namespace mprt::launcher
