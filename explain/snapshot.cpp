#include "explain/snapshot.hpp"

namespace mprt::explain {

std::vector<Operation> Snapshot::awaited() const {
  std::vector<Operation> goals;
  bool vague = false;
  for (const Wait& wait : waits) {
    vague |= wait.goal.empty();
    goals.insert(goals.end(), wait.goal.begin(), wait.goal.end());
  }
  if (!vague) return goals;
  std::erase_if(goals, [](const Operation& goal) { return goal.kind != Operation::Kind::probe; });
  goals.insert(goals.end(), pending.begin(), pending.end());
  return goals;
}

std::string Snapshot::name_of(GroupId group) const {
  for (const Group& each : groups) {
    if (each.id == group) return each.name;
  }
  return group == GroupId::freed ? "a freed communicator" : "another communicator";
}

}  // namespace mprt::explain
