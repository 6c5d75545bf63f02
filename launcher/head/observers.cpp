#include <map>

#include "launcher/explain/inquiry.hpp"
#include "launcher/explain/trace.hpp"

namespace mprt::launcher {
namespace {

/// Prints the accounts that ranks hand in, as --report or MPRT_REPORT makes them do.
class Report final : public Observer {
 public:
  Report(JobControl& job, bool expected) : job_(job), expected_(expected) {}

  void on_packet(Rank rank, const explain::Packet& packet) override {
    if (const auto* account = std::get_if<explain::Account>(&packet)) accounts_[rank] = *account;
  }

  void on_finish(int /*status*/) override {
    if (accounts_.empty() && !expected_) return;
    std::vector<explain::Account> accounts;
    accounts.reserve(accounts_.size());
    for (auto& [rank, account] : accounts_) accounts.push_back(std::move(account));
    job_.print("mprun: " + explain::write_report(accounts, job_.plan().ranks.size()));
  }

 private:
  JobControl& job_;
  bool expected_;
  std::map<Rank, explain::Account> accounts_;
};

}  // namespace

std::vector<std::unique_ptr<Observer>> make_observers(const Options& options, Plan& plan,
                                                      JobControl& job) {
  const auto switch_on = [&](const std::string& variable) {
    for (Program& program : plan.programs) program.environment.push_back(variable + "=1");
  };
  std::vector<std::unique_ptr<Observer>> observers;
  observers.push_back(std::make_unique<Inquiry>(job, plan.ranks.size(), options.on_deadlock));
  observers.push_back(std::make_unique<Report>(job, options.report));
  if (options.report) switch_on("MPRT_REPORT");
  if (!options.trace_file.empty()) {
    observers.push_back(std::make_unique<Trace>(job, plan, options.trace_file));
    switch_on(explain::trace_variable);
  }
  return observers;
}

}  // namespace mprt::launcher
