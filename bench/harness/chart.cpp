#include <algorithm>
#include <map>

#include "harness/report.hpp"

namespace bench {
namespace {

constexpr double panel_width = 420;
constexpr double panel_height = 190;
constexpr double bar_height = 120;
constexpr double header_height = 74;

std::string label(double x, double y, const std::string& text, const char* style) {
  return format("<text x='%.1f' y='%.1f' %s>%s</text>\n", x, y, style, text.c_str());
}

std::string box(double x, double y, double width, double height, const std::string& colour) {
  return format("<rect x='%.1f' y='%.1f' width='%.1f' height='%.1f' fill='%s'/>\n", x, y, width,
                height, colour.c_str());
}

using Colours = std::vector<std::pair<const Contender*, std::string>>;

// Each shape's bars are scaled to its fastest, which carries its GB/s.
std::string panel(const std::vector<const Cell*>& cells, const Colours& colours, double left,
                  double top) {
  std::string svg = label(left + 16, top + 14, op_names[static_cast<int>(cells[0]->job.op)],
                          "font-weight='bold' font-size='13'");
  const double slot = (panel_width - 24) / static_cast<double>(cells.size());
  const double bar = slot * 0.8 / static_cast<double>(colours.size());
  const double base = top + 36 + bar_height;
  double x = left + 16;
  for (const Cell* cell : cells) {
    const Timing& ours = *cell->fastest(Kind::ours);
    double fastest = ours.seconds;
    for (const Timing& timing : cell->timings) {
      if (timing.contender->kind != Kind::floor && timing.contender->kind != Kind::variant)
        fastest = std::min(fastest, timing.seconds);
    }
    for (std::size_t k = 0; k < colours.size(); ++k) {
      for (const Timing& timing : cell->timings) {
        if (timing.contender != colours[k].first) continue;
        const double height = bar_height * fastest / timing.seconds;
        svg += box(x + bar * static_cast<double>(k), base - height, bar - 1, height,
                   colours[k].second);
      }
    }
    svg += label(x, base - bar_height - 5,
                 format("%.0f GB/s", gigabytes_per_second(cell->job, fastest)), "");
    svg += label(x + slot * 0.4, base + 14, std::string(cell->job.shape), "text-anchor='middle'");
    x += slot;
  }
  return svg + box(left + 12, base, panel_width - 24, 1, "#999");
}

}  // namespace

std::string chart(const std::vector<Cell>& cells) {
  const Job& first = cells.front().job;
  std::map<Op, std::vector<const Cell*>> panels;
  for (const Cell& cell : cells) {
    if (cell.job.dtype == first.dtype && cell.job.threads == first.threads &&
        cell.fastest(Kind::ours) != nullptr) {
      panels[cell.job.op].push_back(&cell);
    }
  }
  const std::vector<std::string> palette = {"#0072b2", "#e69f00", "#cc79a7", "#009e73", "#8c8c8c",
                                            "#c4c4c4", "#d55e00", "#56b4e9", "#f0e442", "#000000"};
  Colours colours;
  std::string legend;
  for (const Contender& contender : contenders()) {
    const auto ran = [&](const Cell& cell) {
      return std::any_of(cell.timings.begin(), cell.timings.end(),
                         [&](const Timing& timing) { return timing.contender == &contender; });
    };
    if (contender.kind >= Kind::floor || std::none_of(cells.begin(), cells.end(), ran)) continue;
    const double x = 16 + 130 * static_cast<double>(colours.size() % 6);
    const double y = colours.size() < 6 ? 34 : 52;
    colours.emplace_back(&contender, palette[colours.size() % palette.size()]);
    legend += box(x, y, 11, 11, colours.back().second) +
              label(x + 15, y + 10, contender.name, "font-size='12'");
  }

  const std::size_t panel_rows = (panels.size() + 1) / 2;
  const double height = header_height + panel_height * static_cast<double>(panel_rows);
  std::string svg = format(
      "<svg xmlns='http://www.w3.org/2000/svg' width='%.0f' height='%.0f' font-family='sans-serif' "
      "font-size='11'>\n",
      2 * panel_width, height);
  svg += box(0, 0, 2 * panel_width, height, "white") + legend;
  svg += label(16, 22,
               format("Throughput in %s on %d thread%s. Higher is better. Each shape is scaled to "
                      "its tallest bar.",
                      dtype_names[static_cast<int>(first.dtype)].c_str(), first.threads,
                      first.threads > 1 ? "s" : ""),
               "font-size='14'");
  int position = 0;
  for (const auto& [op, members] : panels) {
    const int row = position / 2;
    svg +=
        panel(members, colours, panel_width * (position % 2), header_height + panel_height * row);
    ++position;
  }
  return svg + "</svg>\n";
}

}  // namespace bench
