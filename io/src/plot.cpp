#include "io/src/plot.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "io/src/text.hpp"

namespace spool::detail {
namespace {

constexpr double panel_width = 420;
constexpr double panel_height = 290;
constexpr double left = 62;  // The edges of the axes within a panel.
constexpr double right = panel_width - 18;
constexpr double top = 34;
constexpr double bottom = panel_height - 46;
constexpr const char* colours[] = {"#0072b2", "#d55e00"};  // Apart for colour-blind readers too.

std::string escaped(std::string_view text) {
  // XML cannot hold control characters, U+FFFE, U+FFFF or broken UTF-8 at all.
  const bool is_legal =
      is_utf8(text) && text.find("\xEF\xBF\xBE") == text.npos && text.find("\xEF\xBF\xBF") == text.npos;
  std::string xml;
  for (const char character : text) {
    const auto byte = static_cast<uint8_t>(character);
    if (byte < 0x20 || (byte >= 0x80 && !is_legal)) {
      xml += byte < 0x20 ? ' ' : '?';
    } else if (std::string_view("<>&\"'").find(character) != std::string_view::npos) {
      xml += fmt::format("&#{};", byte);
    } else {
      xml += character;
    }
  }
  return xml;
}

std::string text_at(double x, double y, std::string_view anchor, std::string_view text,
                    std::string_view style = {}) {
  return fmt::format("<text x=\"{:.1f}\" y=\"{:.1f}\" text-anchor=\"{}\"{}>{}</text>\n", x, y, anchor, style,
                     escaped(text));
}

std::string segment(double x1, double y1, double x2, double y2, std::string_view colour,
                    std::string_view style = {}) {
  return fmt::format("<path d=\"M{:.1f} {:.1f}L{:.1f} {:.1f}\" stroke=\"{}\"{}/>\n", x1, y1, x2, y2, colour,
                     style);
}

/// 1, 2 or 5 times a power of ten, which cuts `span` into about five.
double round_step(double span) {
  const double power = std::pow(10, std::floor(std::log10(span / 5)));
  const double ratio = span / 5 / power;
  return power * (ratio <= 1.2 ? 1 : ratio <= 2.5 ? 2 : ratio <= 6 ? 5 : 10);
}

bool is_drawable(double value) { return std::abs(value) < 1e300; }

/// From a round number to a round number. Logarithmic for positive values that span over two decades.
struct ValueAxis {
  explicit ValueAxis(const Panel& panel) {
    for (const Line& line : panel.lines) {
      for (const double value : line.values) {
        low = is_drawable(value) ? std::min(low, value) : low;
        high = is_drawable(value) ? std::max(high, value) : high;
      }
    }
    if (low > high) low = high = 0;
    logarithmic = low > 0 && high > 100 * low;
    low = scaled(low);
    high = scaled(high);
    if (const double least = std::max(std::abs(high) * 1e-4, 1e-30); high - low < least) {
      const double margin = high == 0 ? 1 : least * 100;
      low -= margin;
      high += margin;
    }
    step = logarithmic ? std::ceil(round_step(high - low)) : round_step(high - low);
    low = std::floor(low / step);
    high = std::ceil(high / step);
  }

  double scaled(double value) const { return logarithmic ? std::log10(value) : value; }
  double y_of_steps(double steps) const { return bottom - (steps - low) / (high - low) * (bottom - top); }
  double y_of(double value) const { return y_of_steps(scaled(value) / step); }

  std::string draw() const {
    std::string svg;
    for (int tick = 0; tick <= high - low; ++tick) {
      const double value = (low + tick) * step;
      const double y = y_of_steps(low + tick);
      svg += segment(left, y, right, y, tick == 0 ? "#888" : "#e4e4e4");
      const bool is_power = logarithmic && std::abs(value) > 4;
      svg += text_at(left - 7, y + 4, "end",
                     is_power ? fmt::format("1e{}", value)
                              : fmt::format("{:.6g}", logarithmic ? std::pow(10, value) : value));
    }
    return svg;
  }

  double low = HUGE_VAL;  ///< In steps, as is `high`.
  double high = -HUGE_VAL;
  double step = 1;
  bool logarithmic = false;
};

double x_of(size_t epoch, size_t epochs) {
  return left + (right - left) *
                    (epochs < 2 ? 0.5 : static_cast<double>(epoch - 1) / static_cast<double>(epochs - 1));
}

std::string draw_epoch_axis(size_t epochs) {
  std::string svg = text_at((left + right) / 2, bottom + 36, "middle", "epoch");
  const auto step = static_cast<size_t>(round_step(std::max(static_cast<double>(epochs), 5.0)));
  for (size_t epoch = 1; epoch <= epochs; epoch = (epoch / step + 1) * step) {
    const double x = x_of(epoch, epochs);
    svg +=
        segment(x, bottom, x, bottom + 4, "#888") + text_at(x, bottom + 18, "middle", std::to_string(epoch));
  }
  return svg;
}

std::string draw_line(const Line& line, const ValueAxis& axis, const char* colour) {
  std::string path;
  for (size_t i = 0; i < line.values.size(); ++i) {
    if (!is_drawable(line.values[i])) continue;
    // "h0" with round caps shows a point that has no neighbour.
    const bool starts = i == 0 || !is_drawable(line.values[i - 1]);
    path += fmt::format("{}{:.1f} {:.1f}{}", starts ? 'M' : 'L', x_of(i + 1, line.values.size()),
                        axis.y_of(line.values[i]), starts ? "h0" : "");
  }
  return fmt::format(
      "<path d=\"{}\" fill=\"none\" stroke=\"{}\" stroke-width=\"{}\" stroke-linecap=\"round\" "
      "stroke-linejoin=\"round\"/>\n",
      path, colour, line.values.size() == 1 ? 6 : 2);
}

std::string draw_panel(const Panel& panel, int64_t best_epoch) {
  const ValueAxis axis(panel);
  const size_t epochs = panel.lines[0].values.size();
  std::string svg = text_at(left, top - 14, "start", panel.title, R"( font-size="14" font-weight="bold")");
  svg += axis.draw() + draw_epoch_axis(epochs);
  if (best_epoch > 0 && static_cast<size_t>(best_epoch) <= epochs) {
    const double x = x_of(static_cast<size_t>(best_epoch), epochs);
    constexpr std::string_view dashed = R"( stroke-dasharray="4 3")";
    svg += segment(x, top, x, bottom, "#888", dashed);
    svg += segment(right - 104, bottom + 32, right - 86, bottom + 32, "#888", dashed);
    svg += text_at(right - 81, bottom + 36, "start", fmt::format("best: {}", best_epoch));
  }
  for (size_t i = 0; i < panel.lines.size(); ++i) {
    svg += draw_line(panel.lines[i], axis, colours[i]);
    if (panel.lines.size() == 1) break;
    const double x = right - 170 + 84 * static_cast<double>(i);
    svg += segment(x, top - 18, x + 16, top - 18, colours[i], R"( stroke-width="2")");
    svg += text_at(x + 21, top - 14, "start", panel.lines[i].label);
  }
  return svg;
}

}  // namespace

std::string draw_panels(const std::string& title, const std::vector<Panel>& panels, int64_t best_epoch) {
  const size_t columns = std::clamp<size_t>(panels.size(), 1, 2);
  const size_t rows = std::max<size_t>((panels.size() + 1) / 2, 1);
  const double heading = title.empty() ? 6 : 36;
  const double width = panel_width * static_cast<double>(columns);
  std::string svg = fmt::format(
      "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{0}\" height=\"{1}\" viewBox=\"0 0 {0} {1}\" "
      "font-family=\"sans-serif\" font-size=\"12\" fill=\"#333\">\n<rect width=\"{0}\" height=\"{1}\" "
      "fill=\"#fff\"/>\n",
      width, heading + panel_height * static_cast<double>(rows));
  if (!title.empty()) svg += text_at(width / 2, 24, "middle", title, R"( font-size="16")");
  for (size_t i = 0; i < panels.size(); ++i) {
    const size_t row = i / columns;
    svg += fmt::format("<g transform=\"translate({} {})\">\n{}</g>\n",
                       panel_width * static_cast<double>(i % columns),
                       heading + panel_height * static_cast<double>(row), draw_panel(panels[i], best_epoch));
  }
  return svg + "</svg>\n";
}

}  // namespace spool::detail
