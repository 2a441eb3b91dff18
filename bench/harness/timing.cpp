#include "harness/timing.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstring>
#include <optional>

#include "harness/data.hpp"
#include "harness/report.hpp"

namespace bench {
namespace {

using Clock = std::chrono::steady_clock;

// The calls before a turn, which bring the caches to that contender's own steady state.
constexpr int warming_calls = 3;
constexpr std::chrono::milliseconds longest_warming{4};
// What passes through the caches before a cold or an evicted call, and the calls in each turn.
constexpr std::size_t cooling_bytes = 4 << 20, evicting_bytes = 128 << 20;
constexpr Index cold_calls = 24, evicted_calls = 2;

std::vector<Contender>& registry() {
  static std::vector<Contender> all;
  return all;
}

// Leaves touched pages with the allocator, where a peer's outputs and temporaries will find them.
void warm_heap(const Job& job) {
  const std::vector<char> pages(std::min(12 * job.size() * Index{sizeof(float)}, Index{2} << 30),
                                1);
  benchmark::DoNotOptimize(pages.data());
}

bool takes_part(const Contender& contender, const Method& method) {
  if (method.only.empty()) return contender.kind != Kind::variant || method.variants;
  return contender.kind <= Kind::own ||
         std::count(method.only.begin(), method.only.end(), contender.name) > 0;
}

// One call after other data has filled the caches and x has been written, less the clock's own
// time.
double cold_seconds(const Job& job, const Run& run, const std::vector<char>& x) {
  static std::vector<char> other_data;
  other_data.resize(job.caches == Caches::cold ? cooling_bytes : evicting_bytes);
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

void cold_turn(benchmark::State& state, const Job& job, const Run& run) {
  const auto* const bytes = static_cast<const char*>(job.x);
  const std::vector<char> x(bytes, bytes + job.size() * job.element_bytes());
  cold_seconds(job, run, x);
  for ([[maybe_unused]] auto iteration : state) state.SetIterationTime(cold_seconds(job, run, x));
}

void hot_turn(benchmark::State& state, const Run& run) {
  const auto start = Clock::now();
  for (int k = 0; k < warming_calls && Clock::now() - start < longest_warming; ++k) run.call();
  for ([[maybe_unused]] auto iteration : state) run.call();
}

double interquartile_range(const std::vector<double>& turns) {
  std::vector<double> sorted = turns;
  std::sort(sorted.begin(), sorted.end());
  const std::size_t quarter = sorted.size() / 4;
  const double range = sorted[sorted.size() - 1 - quarter] - sorted[quarter];
  return range == 0 ? 0 : range / sorted[sorted.size() / 2];
}

// One token of the job shows who has it, so that a list or a filter sets up nothing large.
std::vector<const Contender*> contenders_for(Job job, const Method& method) {
  job.rows = job.heads;
  const Data data(job, 0);
  std::vector<const Contender*> all;
  for (const Contender& contender : contenders()) {
    if (takes_part(contender, method) && contender.prepare(job).call) all.push_back(&contender);
  }
  return all;
}

struct Entry {
  Timing timing;
  std::string name;
  Run run = {};  // empty until its first turn

  void prepare_and_check(const Job& job) {
    const Contender& contender = *timing.contender;
    run = contender.prepare(job);
    spoil_output(job);
    run.call();
    if (run.fetch) run.fetch();
    if (contender.kind != Kind::floor) timing.error = error_of(job);
    const bool is_normkit = contender.kind == Kind::ours || contender.kind == Kind::variant;
    timing.may_be_wrong = run.is_known_wrong || (job.offset != 0 && !is_normkit);
  }

  // A single turn has no median.
  void read(const std::vector<benchmark::BenchmarkReporter::Run>& results) {
    for (const auto& result : results) {
      if (result.run_name.function_name != name) continue;
      if (result.aggregate_name == "spread") timing.spread = result.real_accumulated_time;
      if (result.aggregate_name == "median" || result.repetitions == 1)
        timing.seconds = result.real_accumulated_time / static_cast<double>(result.iterations);
    }
  }
};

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

Cell measure(const Job& wanted, const Method& method, Relay& display, Relay* file) {
  Job job = wanted;
  std::optional<Data> data;
  std::vector<Entry> entries;
  for (const Contender* contender : contenders_for(job, method))
    entries.push_back({{contender}, job_text(job, '/') + "/" + contender->name});

  benchmark::ClearRegisteredBenchmarks();
  for (Entry& entry : entries) {
    auto* const turns =
        benchmark::RegisterBenchmark(entry.name.c_str(), [&](benchmark::State& state) {
          if (!data) data.emplace(job, method.misalignment), warm_heap(job);
          if (!entry.run.call) entry.prepare_and_check(job);
          job.caches == Caches::hot ? hot_turn(state, entry.run) : cold_turn(state, job, entry.run);
        });
    turns->ComputeStatistics("spread", interquartile_range, benchmark::kPercentage);
    const Index calls = job.caches == Caches::cold ? cold_calls : evicted_calls;
    job.caches == Caches::hot ? turns->UseRealTime() : turns->Iterations(calls)->UseManualTime();
  }
  Cell cell{wanted, benchmark::RunSpecifiedBenchmarks(&display, file), {}};
  for (Entry& entry : entries) {
    entry.read(display.latest());
    if (entry.run.call) cell.timings.push_back(entry.timing);
  }
  return cell;
}

}  // namespace bench
