// What the head and the daemon of each host say to each other.
//
//   head                          daemon
//     | -- Hello(secret) -----------> |
//     | <- greeting(secret) --------- |  what came before it is a login script's noise
//     | -- Launch ------------------> |  starts a PMIx server and the ranks
//     | <- Joined, Output ----------- |  Credit answers Output; InputTaken answers Input
//     | <- Fence -------------------- |
//     | -- Fence(of all hosts) -----> |
//     | <- Exited, Aborted, Failed -- |
//     | -- End ---------------------> |  only if the job has failed
//     | <- Done --------------------- |  nothing of the job is left on the host
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "base/bytes.hpp"
#include "launcher/plan.hpp"

namespace mprt::launcher {

/// Changes with any message. Hello itself never changes.
inline constexpr std::uint32_t protocol_version = 1;
inline constexpr std::size_t max_frame_size = 1 * GiB;
/// A daemon stops reading from its ranks while so much has not been answered by Credit.
inline constexpr std::size_t output_window = 1 * MiB;

enum class Stream : std::uint8_t { out, error, packets };

struct Hello {
  std::uint32_t version = protocol_version;
  std::string secret;
  void fields(auto& visit) { visit(version, secret); }
  [[nodiscard]] std::string greeting() const { return "mprun daemon " + secret + "\n"; }
};

struct Launch {
  Plan plan;
  std::uint32_t host = 0;
  std::string job_name;
  std::string directory;           // Empty to stay.
  std::uint32_t host_timeout = 0;  // In seconds; 0 on the head's own host.
  bool terminal = false;           // Whether the head's standard output is one.
  void fields(auto& visit) { visit(plan, host, job_name, directory, host_timeout, terminal); }
};

/// For rank 0. No data means the end.
struct Input {
  std::string data;
  void fields(auto& visit) { visit(data); }
};

struct InputTaken {
  void fields(auto& visit) { visit(); }
};

/// No data means the end of the stream.
struct Output {
  Rank rank{};
  Stream stream{};
  std::string data;
  void fields(auto& visit) { visit(rank, stream, data); }
};

struct Credit {
  std::uint64_t bytes = 0;
  void fields(auto& visit) { visit(bytes); }
};

/// For a rank's packet socket.
struct Packet {
  Rank rank{};
  std::string data;
  void fields(auto& visit) { visit(rank, data); }
};

struct Fence {
  std::string data;
  void fields(auto& visit) { visit(data); }
};

struct Signal {
  std::int32_t number = 0;
  void fields(auto& visit) { visit(number); }
};

/// The ranks get this signal, and SIGKILL a little later.
struct End {
  std::int32_t signal = 0;
  void fields(auto& visit) { visit(signal); }
};

struct Joined {
  Rank rank{};
  void fields(auto& visit) { visit(rank); }
};

struct Aborted {
  Rank rank{};
  std::int32_t status = 0;
  std::string text;
  void fields(auto& visit) { visit(rank, status, text); }
};

struct Exited {
  Rank rank{};
  std::int32_t wait_status = 0;
  bool unfinalized = false;
  void fields(auto& visit) { visit(rank, wait_status, unfinalized); }
};

struct Failed {
  std::int32_t status = 0;
  std::string text;
  void fields(auto& visit) { visit(status, text); }
};

struct Heartbeat {
  void fields(auto& visit) { visit(); }
};

struct Done {
  void fields(auto& visit) { visit(); }
};

using Message = std::variant<Hello, Launch, Input, InputTaken, Output, Credit, Packet, Fence,
                             Signal, End, Joined, Aborted, Exited, Failed, Heartbeat, Done>;

/// A frame is a length, a kind, the fields and a newline, without which Slurm would hold it back.
std::string encode(Message message);

/// Takes the first frame off `bytes` if it is all there. Throws if it makes no sense.
std::optional<Message> decode(std::string_view& bytes);

}  // namespace mprt::launcher
