// All calls into MPI.
#pragma once
#include <spool/core/dtype.hpp>

#include <mpi.h>

#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "core/internal/kernel.hpp"

namespace spool::detail {

/// FNV-1a, for telling apart what ranks do and hold.
uint64_t fingerprint(std::string_view bytes);

/// Every exchange opens with a meeting, a message of fixed size. So ranks that disagree find that out, where
/// MPI would hang or mix up their data.
class World {
 public:
  /// What a rank brings to a meeting.
  struct Ticket {
    int64_t batch;
    uint64_t purpose;
    double share;
    int64_t value;
  };

  /// Starts MPI, unless the program has. In that case it waits for no other rank.
  static World& get();

  int rank() const { return rank_; }
  int size() const { return size_; }
  /// Known from the first meeting on.
  int ranks_on_this_machine() const { return neighbours_; }
  int64_t bytes() const { return bytes_; }
  double share() const { return share_; }
  void begin_batch(double share);

  /// A rank whose step failed before its exchange comes to a later meeting than the others. They then fail
  /// too, while it waits for them, so all have dropped that batch and are in step again.
  Fault meet(uint64_t purpose, int64_t value = 0) noexcept;
  /// Throws in the name of `who`, which is also the purpose.
  void meet_or_throw(const char* who, int64_t value = 0);
  /// Of the last meeting, by rank.
  std::span<const Ticket> tickets() const { return tickets_; }
  /// This rank's part of all shares at the last meeting.
  double weight() const noexcept;
  int64_t largest_value() const noexcept;

  /// In place, for f32, f64 or i64.
  void sum(void* values, int64_t count, DType dtype) noexcept;
  void broadcast(void* data, int64_t bytes, int root) noexcept;
  /// Each rank has as many values as its ticket says, and gives at most `most` of them, from `first` on.
  /// Returns how many arrived in `all`.
  int64_t gather(const int64_t* own, int64_t first, int64_t most, int64_t* all) noexcept;

 private:
  World();
  /// Waits for all ranks, once. False if one has ended instead.
  bool join() noexcept;
  void take_leave() noexcept;
  static void end(int status);

  MPI_Comm ranks_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 1;
  int neighbours_ = 1;
  MPI_Request joining_ = MPI_REQUEST_NULL;
  bool joined_ = false;
  std::function<void()> end_mpi_;  ///< Empty if the program started MPI.
  int64_t batch_ = 0;
  double share_ = 1;
  int64_t bytes_ = 0;
  std::vector<Ticket> tickets_;
  std::vector<int> counts_;
  std::vector<int> starts_;
};

}  // namespace spool::detail
