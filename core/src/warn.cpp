#include "core/internal/warn.hpp"

#include <spool/core/warnings.hpp>

#include <cstdio>
#include <mutex>

#include "core/internal/context.hpp"

namespace spool::detail {
namespace {

struct Warnings {
  std::mutex mutex;
  WarningHandler handler;
  Causes causes;
};

/// Never destroyed, since a static object may warn from its destructor.
Warnings& warnings() {
  static auto& all = *new Warnings;
  return all;
}

}  // namespace

void send_warning(std::string_view who, fmt::string_view rule, fmt::format_args values) {
  std::unique_lock lock(warnings().mutex);
  Causes& causes = causes_of_step != nullptr ? *causes_of_step : warnings().causes;
  const auto [cause, is_new] = causes.insert(fmt::format("{}: {}", who, rule));
  if (!is_new) return;
  const WarningHandler handler = warnings().handler;
  const std::string key = *cause;
  lock.unlock();
  const std::string text = fmt::format("{}: {}", who, fmt::vformat(rule, values));
  if (!handler) return static_cast<void>(std::fprintf(stderr, "spool: warning: %s\n", text.c_str()));
  // What the handler does with tensors is no part of a step.
  const ScopedValue unrecorded(context.recorder, nullptr);
  try {
    handler(text);
  } catch (...) {
    // A handler that makes errors of warnings must see the next one too.
    lock.lock();
    causes.erase(key);
    throw;
  }
}

}  // namespace spool::detail

void spool::set_warning_handler(WarningHandler handler) {
  const std::lock_guard lock(detail::warnings().mutex);
  std::swap(detail::warnings().handler, handler);
  detail::warnings().causes.clear();
}
