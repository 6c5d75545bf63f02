#pragma once

namespace mprt::launcher {

/// Makes mprun a host's keeper and daemon. Only the head uses it.
inline constexpr const char* daemon_flag = "--daemon";

/// Starts the daemon, and kills whatever it leaves behind once it or its head has gone.
[[noreturn]] void keep_daemon();

}  // namespace mprt::launcher
