#pragma once

#include "explain/snapshot.hpp"
#include "runtime/explain/vigil.hpp"

namespace mprt::runtime {

class Communicator;
class Engine;

/// The rank's state, with one wait for each of `vigils`.
explain::Snapshot take_snapshot(Engine& engine, const List<Vigil>& vigils, explain::Pulse pulse);

/// The user's name for it, or else a description that is the same on all of its members.
std::string title_of(const Communicator& communicator);

}  // namespace mprt::runtime
