#include "harness/timing.hpp"

#include <benchmark/benchmark.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstring>
#include <map>

#include "harness/data.hpp"

namespace bench {
namespace {

// Short turns, so that a slow spell of the machine falls on every contender alike.
constexpr double seconds_per_turn = 0.004;
// A contender with calls this slow is far behind, and a few turns show that well enough.
constexpr double slow_call = 0.08;
constexpr int turns_when_slow = 2;
// What passes through the caches before a cold call, and the calls in each of its turns.
constexpr std::size_t evicting_bytes = 4 << 20;
constexpr Index cold_calls = 24;

std::vector<Contender>& registry() {
  static std::vector<Contender> all;
  return all;
}

class Collector : public benchmark::BenchmarkReporter {
 public:
  bool ReportContext(const Context&) override { return true; }
  void ReportRuns(const std::vector<Run>& runs) override {
    for (const Run& run : runs) {
      seconds_[run.run_name.function_name].push_back(run.real_accumulated_time /
                                                     static_cast<double>(run.iterations));
    }
  }
  double median(const std::string& name) {
    std::vector<double>& values = seconds_.at(name);
    std::sort(values.begin(), values.end());
    return values[(values.size() - 1) / 2];
  }

 private:
  std::map<std::string, std::vector<double>> seconds_;
};

double seconds_for(const Run& run) {
  const auto start = std::chrono::steady_clock::now();
  run.call();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

// Leaves touched pages with the allocator, where a peer's outputs and temporaries will find them.
void warm_heap(const Job& job) {
  const std::vector<char> pages(std::min(12 * job.size() * Index{sizeof(float)}, Index{2} << 30),
                                1);
  benchmark::DoNotOptimize(pages.data());
}

bool takes_part(const Contender& contender, const Method& method) {
  if (method.only.empty()) return contender.kind != Kind::variant || method.variants;
  return contender.kind == Kind::ours ||
         std::count(method.only.begin(), method.only.end(), contender.name) > 0;
}

// One call after other data has filled the caches and x has been written, less the clock's own
// time.
double cold_seconds(const Job& job, const Run& run, const std::vector<char>& x) {
  using Clock = std::chrono::steady_clock;
  static std::vector<char> other_data(evicting_bytes);
  for (std::size_t i = 0; i < other_data.size(); i += 64) ++other_data[i];
  std::memcpy(job.x, x.data(), x.size());
  // A real caller has its arguments at hand, and no clock.
  Job arguments = job;
  benchmark::DoNotOptimize(arguments);
  benchmark::DoNotOptimize(static_cast<bool>(run.call));
  std::atomic_thread_fence(std::memory_order_seq_cst);
  Clock::now();
  const auto before = Clock::now();
  const auto start = Clock::now();
  run.call();
  return std::chrono::duration<double>((Clock::now() - start) - (start - before)).count();
}

void schedule_cold_turn(const std::string& name, const Run& run, const Job& job) {
  const auto turn = [&run, &job](benchmark::State& state) {
    const auto* const bytes = static_cast<const char*>(job.x);
    const std::vector<char> x(bytes, bytes + job.size() * job.element_bytes());
    cold_seconds(job, run, x);
    for ([[maybe_unused]] auto iteration : state) state.SetIterationTime(cold_seconds(job, run, x));
  };
  benchmark::RegisterBenchmark(name.c_str(), turn)->Iterations(cold_calls)->UseManualTime();
}

void schedule_turn(const std::string& name, const Run& run, double call_seconds) {
  const auto turn = [&run, call_seconds](benchmark::State& state) {
    // Brings the caches to this contender's own steady state.
    for (double spent = call_seconds; spent < 2 * seconds_per_turn;
         spent += std::max(call_seconds, 2e-3))
      run.call();
    for ([[maybe_unused]] auto iteration : state) run.call();
  };
  benchmark::RegisterBenchmark(name.c_str(), turn)
      ->Iterations(1 + static_cast<Index>(seconds_per_turn / call_seconds))
      ->UseRealTime();
}

}  // namespace

bool enter(const Contender& contender) {
  const auto by_kind = [](const Contender& a, const Contender& b) { return a.kind < b.kind; };
  registry().insert(std::upper_bound(registry().begin(), registry().end(), contender, by_kind),
                    contender);
  return true;
}

const std::vector<Contender>& contenders() { return registry(); }

const Timing* Cell::fastest(Kind kind) const {
  const Timing* best = nullptr;
  for (const Timing& timing : timings) {
    if (timing.contender->kind == kind && (best == nullptr || timing.seconds < best->seconds))
      best = &timing;
  }
  return best;
}

Cell measure(Job job, const Method& method) {
  const Data data(job, method.misalignment);
  warm_heap(job);
  Cell cell{job, {}};
  std::vector<Run> runs;
  for (const Contender& contender : contenders()) {
    const Run run = takes_part(contender, method) ? contender.prepare(job) : Run{};
    if (!run.call) continue;
    spoil_output(job);
    double seconds = seconds_for(run);
    if (run.fetch) run.fetch();
    const double error = contender.kind == Kind::floor ? -1 : error_of(job);
    for (int again = 0; again < 3 && seconds < seconds_per_turn; ++again)
      seconds = seconds_for(run);
    cell.timings.push_back({&contender, std::max(seconds, 1e-8), error});
    runs.push_back(run);
  }

  benchmark::ClearRegisteredBenchmarks();
  for (int repetition = 0; repetition < method.repetitions; ++repetition) {
    for (std::size_t turn = 0; turn < runs.size(); ++turn) {
      const std::size_t k = repetition % 2 == 0 ? turn : runs.size() - 1 - turn;
      const Timing& first = cell.timings[k];
      const bool far_behind = first.seconds > std::max(slow_call, 3 * cell.timings[0].seconds);
      if (far_behind && repetition >= turns_when_slow) continue;
      job.cold ? schedule_cold_turn(first.contender->name, runs[k], job)
               : schedule_turn(first.contender->name, runs[k], first.seconds);
    }
  }
  Collector collector;
  if (!runs.empty()) benchmark::RunSpecifiedBenchmarks(&collector);
  for (Timing& timing : cell.timings) timing.seconds = collector.median(timing.contender->name);
  return cell;
}

}  // namespace bench
