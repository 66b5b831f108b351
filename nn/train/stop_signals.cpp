#include "nn/train/stop_signals.hpp"

#include <atomic>
#include <csignal>
#include <mutex>

namespace spool::detail {
namespace {

std::atomic<bool> flag = false;
std::mutex guard;
int users = 0;
struct sigaction earlier_interrupt;
struct sigaction earlier_terminate;

}  // namespace

StopSignals::StopSignals() {
  const std::lock_guard lock(guard);
  if (users++ > 0) return;
  flag = false;
  struct sigaction action {};
  action.sa_handler = [](int) { flag = true; };
  action.sa_flags = SA_RESTART;
  sigaction(SIGINT, &action, &earlier_interrupt);
  sigaction(SIGTERM, &action, &earlier_terminate);
}

StopSignals::~StopSignals() {
  const std::lock_guard lock(guard);
  if (--users > 0) return;
  sigaction(SIGINT, &earlier_interrupt, nullptr);
  sigaction(SIGTERM, &earlier_terminate, nullptr);
}

bool StopSignals::received() { return flag; }

}  // namespace spool::detail
