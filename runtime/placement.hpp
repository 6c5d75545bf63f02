// Tells the collectives where the ranks of the job run.
#pragma once

#include "coll/team.hpp"
#include "runtime/job.hpp"

namespace mprt::runtime {

class Placement final : public coll::Commons {
 public:
  Placement(Job& job, pml::Pml& layer) : Commons(layer), job_(job) {}

  int host_of(Rank rank) override;
  bool crowded_with(Rank rank) override;
  [[noreturn]] void abort(const std::string& text) override;

 private:
  Job& job_;
  std::vector<int> hosts_;  // By rank, once a job of several hosts has asked.
};

}  // namespace mprt::runtime
