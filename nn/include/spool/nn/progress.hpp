#pragma once
#include <cstdint>
#include <cstdio>
#include <string>

namespace spool {

/// The options of ProgressBar.
struct ProgressOptions {
  std::string unit = "steps";  ///< The word for what is counted.
  std::FILE* out = stdout;     ///< Null prints nothing.
};

/// On a terminal, one line that is redrawn with the rate and the time left. In a pipe or a file, a plain line
/// every ten seconds. Either way finish() leaves one line.
class ProgressBar {
 public:
  ProgressBar(std::string label, int64_t total, ProgressOptions options = {});
  /// Wipes a bar that was not finished.
  ~ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  /// Cheap enough to call after every step.
  void advance(int64_t count = 1);
  /// Shown from the next redraw on, such as "loss 0.31".
  void set_status(std::string status);
  /// Prints the label, `summary`, the time taken and the rate.
  void finish(const std::string& summary = {});

 private:
  void print(const std::string& text) const;
  void draw(double elapsed) const;

  std::string label_;
  std::string status_;
  ProgressOptions options_;
  int64_t total_;
  int64_t done_ = 0;
  double started_;
  double drawn_ = 0;  ///< Seconds after the start; 0 while no bar is showing.
  bool terminal_;
};

}  // namespace spool
