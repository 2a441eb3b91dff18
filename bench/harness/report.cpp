#include "harness/report.hpp"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <map>
#include <normkit/normkit.hpp>
#include <set>

namespace bench {
namespace {

using Row = std::vector<std::string>;

// Far beyond any rounding of the dtype.
bool is_wrong(const Job& job, const Timing& timing) {
  return !(timing.error < (job.element_bytes() == 2 ? 0.05 : 1e-3));
}

std::string caches_text(const Job& job, const std::string& separator) {
  return job.caches == Caches::hot ? "" : separator + cache_names[static_cast<int>(job.caches)];
}

std::string microseconds(double seconds) {
  const double value = seconds * 1e6;
  return format("%.*f", value < 1 ? 3 : value < 10 ? 2 : value < 100 ? 1 : 0, value);
}

std::string timing_text(const Job& job, const Timing& timing) {
  std::string text = microseconds(timing.seconds);
  if (timing.spread > 0) text += format(" ~%.0f%%", 100 * timing.spread);
  return is_wrong(job, timing) ? text + " WRONG" : text;
}

struct Lead {
  double ratio;
  const Cell* cell;
};

std::string mean_text(const std::string& what, const std::vector<Lead>& leads) {
  double logarithms = 0;
  const Lead* least = leads.data();
  for (const Lead& lead : leads) {
    logarithms += std::log(lead.ratio);
    if (lead.ratio < least->ratio) least = &lead;
  }
  return format("- %s, %zu cells: geometric mean %.2f, least %.2f (%s)\n", what.c_str(),
                leads.size(), std::exp(logarithms / static_cast<double>(leads.size())),
                least->ratio, job_text(least->cell->job).c_str());
}

std::string markdown(const std::vector<Row>& rows) {
  std::vector<std::size_t> widths(rows[0].size());
  for (const Row& row : rows) {
    for (std::size_t k = 0; k < row.size(); ++k) widths[k] = std::max(widths[k], row[k].size());
  }
  std::string text;
  for (const Row& row : rows) {
    for (std::size_t k = 0; k < row.size(); ++k)
      text += format("| %-*s ", static_cast<int>(widths[k]), row[k].c_str());
    text += "|\n";
    if (&row != rows.data()) continue;
    for (const std::size_t width : widths) text += "|" + std::string(width + 2, '-');
    text += "|\n";
  }
  return text;
}

}  // namespace

std::string machine_text() {
  std::string cpu = "an unnamed CPU";
  std::ifstream lines("/proc/cpuinfo");
  for (std::string line; std::getline(lines, line);) {
    if (line.rfind("model name", 0) == 0) cpu = line.substr(line.find(": ") + 2);
  }
  return format("normkit with %s on %s", normkit::backend(), cpu.c_str());
}

std::string job_text(const Job& job, char separator) {
  std::string text = op_names[static_cast<int>(job.op)] + separator +
                     dtype_names[static_cast<int>(job.dtype)] + separator + std::string(job.shape);
  if (job.threads > 1) text += format("%cthreads:%d", separator, job.threads);
  text += caches_text(job, {separator});
  if (job.offset != 0) text += format("%cmean:%g", separator, job.offset);
  return text;
}

double gigabytes_per_second(const Job& job, double seconds) {
  const Index bytes =
      (job.tensors_read() + job.tensors_written()) * job.size() * job.element_bytes();
  return static_cast<double>(bytes) / seconds / 1e9;
}

std::string details(const Cell& cell) {
  std::string text = job_text(cell.job) + ":";
  for (const Timing& timing : cell.timings) {
    text += (&timing == cell.timings.data() ? " " : ", ") + timing.contender->name + " " +
            timing_text(cell.job, timing);
    if (!(timing.error < 0)) text += format(" (%.0e)", timing.error);
  }
  return text;
}

std::string summary(const std::vector<Cell>& cells) {
  std::set<const Contender*> others;  // each has a column
  for (const Cell& cell : cells) {
    for (const Timing& timing : cell.timings) {
      const Kind kind = timing.contender->kind;
      if (kind == Kind::own || kind == Kind::baseline) others.insert(timing.contender);
    }
  }
  std::vector<Row> rows = {{"job", "us ~spread", "GB/s", "fastest peer", "lead", "x floor"}};
  for (const Contender* other : others) rows[0].push_back(other->name + " (lead)");
  std::map<std::string, std::vector<Lead>> over_fastest, over_each;
  std::string losses;
  for (const Cell& cell : cells) {
    const Job& job = cell.job;
    const Timing* const ours = cell.fastest(Kind::ours);
    if (ours == nullptr) continue;
    const std::string kind = dtype_names[static_cast<int>(job.dtype)] + caches_text(job, ", ");
    Row row(rows[0].size());
    row[0] = job_text(job);
    row[1] = timing_text(job, *ours);
    if (job.writes_tensor()) row[2] = format("%.0f", gigabytes_per_second(job, ours->seconds));
    if (const Timing* const peer = cell.fastest(Kind::peer)) {
      const double lead = peer->seconds / ours->seconds;
      row[3] = peer->contender->name + " " + timing_text(job, *peer);
      row[4] = format("%.2f", lead);
      over_fastest["the fastest peer, " + kind].push_back({lead, &cell});
      if (lead < 1)
        losses += format("- %s: %.2f to %s\n", row[0].c_str(), lead, peer->contender->name.c_str());
    }
    if (const Timing* const floor = cell.fastest(Kind::floor))
      row[5] = format("%.2f", ours->seconds / floor->seconds);
    for (const Timing& timing : cell.timings) {
      const double lead = timing.seconds / ours->seconds;
      if (&timing != ours && timing.contender->kind != Kind::floor)
        over_each[timing.contender->name + ", " + kind].push_back({lead, &cell});
      if (const auto other = others.find(timing.contender); other != others.end())
        row[6 + std::distance(others.begin(), other)] =
            timing_text(job, timing) + format(" (%.2f)", lead);
    }
    rows.push_back(row);
  }
  std::string text =
      markdown(rows) + "\nnormkit's lead, which is the other's time over its own, over\n\n";
  for (const auto* leads : {&over_each, &over_fastest}) {
    for (const auto& [what, values] : *leads) text += mean_text(what, values);
  }
  return losses.empty() ? text : text + "\nIt loses in\n\n" + losses;
}

std::string wrong_results(const std::vector<Cell>& cells) {
  std::string text;
  for (const Cell& cell : cells) {
    for (const Timing& timing : cell.timings) {
      if (!is_wrong(cell.job, timing) || timing.may_be_wrong) continue;
      text += format("FAILED: %s is wrong in %s, with an error of %.1e\n",
                     timing.contender->name.c_str(), job_text(cell.job).c_str(), timing.error);
    }
  }
  return text;
}

}  // namespace bench
