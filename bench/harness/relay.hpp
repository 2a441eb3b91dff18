// Google Benchmark runs once for each job, so that only that job's contenders take turns. A relay
// makes one report of all those runs.
#pragma once

#include <benchmark/benchmark.h>

#include <memory>
#include <sstream>

namespace bench {

class Relay : public benchmark::BenchmarkReporter {
 public:
  // The format is console, json or csv. With another, nothing is written.
  Relay(const std::string& format, std::ostream& stream);

  bool ReportContext(const Context& context) override;
  void ReportRuns(const std::vector<Run>& runs) override;
  void finish();

  // The results of the latest job.
  const std::vector<Run>& latest() const { return latest_; }

 private:
  std::unique_ptr<benchmark::BenchmarkReporter> target_;
  std::ostringstream complaints_;  // that the filter matches nothing in one job
  std::vector<Run> latest_;
  std::int64_t earlier_families_ = 0, families_ = 0;
};

}  // namespace bench
