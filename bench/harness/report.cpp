#include "harness/report.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "harness/format.hpp"

namespace bench {
namespace {

using Row = std::vector<std::string>;

// Far beyond any rounding of the dtype.
bool is_wrong(const Job& job, const Timing& timing) {
  return !(timing.error < (job.element_bytes() == 2 ? 0.05 : 1e-3));
}

std::string microseconds(double seconds) {
  const double value = seconds * 1e6;
  return format("%.*f", value < 1 ? 3 : value < 10 ? 2 : value < 100 ? 1 : 0, value);
}

std::string timing_text(const Job& job, const Timing& timing) {
  const std::string error =
      timing.error < 0 ? ""
                       : format(" (%.0e%s)", timing.error, is_wrong(job, timing) ? " WRONG" : "");
  return microseconds(timing.seconds) + error;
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

std::string shape_text(const Job& job) {
  std::string text = std::to_string(job.rows) + "x" + std::to_string(job.width);
  for (const Index extent : {job.inner > 1 ? job.inner : 0, job.outputs}) {
    if (extent > 0) text += "x" + std::to_string(extent);
  }
  return text;
}

std::string job_text(const Job& job) {
  std::string text = op_names[static_cast<int>(job.op)] + " " +
                     dtype_names[static_cast<int>(job.dtype)] + " " + shape_text(job);
  if (job.threads > 1) text += format(", %d threads", job.threads);
  if (job.cold) text += ", cold";
  if (job.offset != 0) text += format(", mean %g", job.offset);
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
  }
  return text;
}

std::string summary(const std::vector<Cell>& cells) {
  std::vector<Row> rows = {
      {"job", "us (error)", "GB/s", "fastest peer", "lead", "over other code", "x floor"}};
  std::map<std::string, std::vector<double>> leads;
  for (const Cell& cell : cells) {
    const Timing* const ours = cell.fastest(Kind::ours);
    if (ours == nullptr) continue;
    const Timing* const peer = cell.fastest(Kind::peer);
    const Timing* const other = cell.fastest(Kind::baseline);
    const Timing* const floor = cell.fastest(Kind::floor);
    rows.push_back(
        {job_text(cell.job), timing_text(cell.job, *ours),
         cell.job.writes_tensor() ? format("%.0f", gigabytes_per_second(cell.job, ours->seconds))
                                  : "",
         peer != nullptr ? peer->contender->name + " " + timing_text(cell.job, *peer) : "",
         peer != nullptr ? format("%.2f", peer->seconds / ours->seconds) : "",
         other != nullptr ? format("%.2f", other->seconds / ours->seconds) : "",
         floor != nullptr ? format("%.2f", ours->seconds / floor->seconds) : ""});
    if (peer != nullptr) {
      leads[dtype_names[static_cast<int>(cell.job.dtype)] + " lead"].push_back(peer->seconds /
                                                                               ours->seconds);
    }
    for (const Timing& timing : cell.timings) {
      if (timing.contender->kind != Kind::baseline) continue;
      leads[(cell.job.cold ? "cold" : "hot") + (" lead over " + timing.contender->name)].push_back(
          timing.seconds / ours->seconds);
    }
  }
  std::string text = markdown(rows) + "\n";
  for (const auto& [what, values] : leads) {
    double logarithms = 0;
    for (const double lead : values) logarithms += std::log(lead);
    text += format("%s, %zu cells: geometric mean %.2f, least %.2f\n", what.c_str(), values.size(),
                   std::exp(logarithms / static_cast<double>(values.size())),
                   *std::min_element(values.begin(), values.end()));
  }
  return text;
}

}  // namespace bench
