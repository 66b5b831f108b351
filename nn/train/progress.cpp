#include <spool/nn/progress.hpp>

#include <algorithm>
#include <chrono>

#include "core/internal/system.hpp"
#include "nn/modules/option_checks.hpp"

namespace spool {
namespace {

constexpr const char* wipe_line = "\r\x1b[K";

double seconds_now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

std::string duration_text(double seconds) {
  if (seconds < 60) return fmt::format("{:.1f} s", seconds);
  const auto whole = static_cast<int64_t>(std::min(seconds, 1e15));
  return whole < 3600 ? fmt::format("{} min {:02} s", whole / 60, whole % 60)
                      : fmt::format("{} h {:02} min", whole / 3600, whole / 60 % 60);
}

std::string rate_text(int64_t done, double elapsed, const std::string& unit) {
  const double rate = elapsed > 0 ? static_cast<double>(done) / elapsed : 0;
  return fmt::format("{:.{}f} {}/s", rate, rate < 10 ? 2 : 0, unit);
}

std::string spaced(const std::string& text) { return text.empty() ? text : "  " + text; }

}  // namespace

ProgressBar::ProgressBar(std::string label, int64_t total, ProgressOptions options)
    : label_(std::move(label)),
      options_(std::move(options)),
      total_(detail::require_at_least("ProgressBar", "total", total, 0)),
      started_(seconds_now()),
      terminal_(detail::terminal_columns(options_.out) > 0) {}

ProgressBar::~ProgressBar() {
  if (terminal_ && drawn_ > 0) print(wipe_line);
}

void ProgressBar::advance(int64_t count) {
  done_ += detail::require_at_least("ProgressBar", "count", count, 0);
  const double elapsed = seconds_now() - started_;
  if (done_ == 0 || elapsed - drawn_ < (terminal_ ? 0.1 : 10)) return;
  drawn_ = elapsed;
  draw(elapsed);
}

void ProgressBar::set_status(std::string status) { status_ = std::move(status); }

void ProgressBar::draw(double elapsed) const {
  const double fraction = static_cast<double>(done_) / static_cast<double>(std::max(total_, done_));
  const std::string figures =
      fmt::format("{:3.0f}%{}  {}  {} left", 100 * fraction, spaced(status_),
                  rate_text(done_, elapsed, options_.unit), duration_text(elapsed / fraction - elapsed));
  if (!terminal_) return print(label_ + " " + figures + "\n");
  constexpr size_t width = 20;
  const std::string filled(static_cast<size_t>(fraction * width), '#');
  const std::string line = fmt::format("{} [{:.<{}}] {}", label_, filled, width, figures);
  // A wrapped line cannot be wiped.
  print(wipe_line + line.substr(0, detail::terminal_columns(options_.out) - 1));
}

void ProgressBar::finish(const std::string& summary) {
  const double elapsed = seconds_now() - started_;
  print(fmt::format("{}{}{}  {}  {}\n", terminal_ ? wipe_line : "", label_, spaced(summary),
                    duration_text(elapsed), rate_text(done_, elapsed, options_.unit)));
  drawn_ = 0;
}

void ProgressBar::print(const std::string& text) const {
  if (options_.out == nullptr) return;
  std::fputs(text.c_str(), options_.out);
  std::fflush(options_.out);
}

}  // namespace spool
