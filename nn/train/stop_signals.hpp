#pragma once

namespace spool::detail {

/// While any lives, SIGINT and SIGTERM only raise a flag. The last one to go puts the earlier handlers back.
class StopSignals {
 public:
  StopSignals();
  ~StopSignals();
  StopSignals(const StopSignals&) = delete;
  StopSignals& operator=(const StopSignals&) = delete;

  static bool received();
};

}  // namespace spool::detail
