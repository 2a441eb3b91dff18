#include "harness/relay.hpp"

#include <algorithm>

namespace bench {

Relay::Relay(const std::string& format, std::ostream& stream) {
  using Console = benchmark::ConsoleReporter;
  if (format == "console") target_ = std::make_unique<Console>(Console::OO_None);
  if (format == "json") target_ = std::make_unique<benchmark::JSONReporter>();
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
  if (format == "csv") target_.reset(new benchmark::CSVReporter);  // NOLINT(modernize-make-unique)
#pragma GCC diagnostic pop
  if (target_) target_->SetOutputStream(&stream);
  SetErrorStream(&complaints_);
}

bool Relay::ReportContext(const Context& context) {
  latest_.clear();
  earlier_families_ = families_;
  if (!target_ || families_ > 0) return true;
  Context wide = context;
  wide.name_field_width += 16;  // for the names of later jobs
  return target_->ReportContext(wide);
}

void Relay::ReportRuns(const std::vector<Run>& runs) {
  std::vector<Run> renumbered = runs;
  for (Run& run : renumbered) {
    run.family_index += earlier_families_;
    families_ = std::max(families_, run.family_index + 1);
  }
  latest_.insert(latest_.end(), runs.begin(), runs.end());
  if (target_) target_->ReportRuns(renumbered);
}

void Relay::finish() {
  if (target_) target_->Finalize();
}

}  // namespace bench
