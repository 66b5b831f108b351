// What a compiled step needs beside its ops: moves, the check for finite gradients, and the verdict's signal.
#pragma once
#include "compiler/internal/checks.hpp"
#include "targets/cuda/kernels/elements.cuh"
#include "targets/cuda/step_kernels.hpp"

namespace spool::detail::gpu {
namespace {

struct alignas(16) Piece {
  std::byte bytes[16];
};

/// Each thread copies one piece of one of the moves.
struct MoveKernel {
  static constexpr int most_moves = 4;
  SPOOL_DEVICE void operator()(int64_t piece) const {
    Move move = moves[0];
    int64_t start = piece * int64_t{sizeof(Piece)};
    SPOOL_UNROLL
    for (int next = 1; next < most_moves; ++next) {
      if (start < move.bytes) break;
      start -= parts_of(move.bytes, sizeof(Piece)) * int64_t{sizeof(Piece)};
      move = moves[next];
    }
    auto* to = static_cast<std::byte*>(move.to) + start;
    const auto* from = static_cast<const std::byte*>(move.from) + start;
    const int64_t bytes = std::min<int64_t>(sizeof(Piece), move.bytes - start);
    if (bytes == sizeof(Piece) &&
        (reinterpret_cast<uintptr_t>(to) | reinterpret_cast<uintptr_t>(from)) % sizeof(Piece) == 0) {
      *reinterpret_cast<Piece*>(to) = *reinterpret_cast<const Piece*>(from);
      return;
    }
    // All reads come before the writes, so that they wait for memory together.
    Piece part{};
    SPOOL_UNROLL
    for (int i = 0; i < int{sizeof(Piece)}; ++i) {
      if (i < bytes) part.bytes[i] = from[i];
    }
    SPOOL_UNROLL
    for (int i = 0; i < int{sizeof(Piece)}; ++i) {
      if (i < bytes) to[i] = part.bytes[i];
    }
  }
  Move moves[most_moves];
};

void run_check_finite(Job& job) {
  const Elements gradient = input_of(job, 0);
  Status* status = job.status;
  for_each(job, job.call.in(0).numel, [=] SPOOL_DEVICE(int64_t i) {
    if (!isfinite(gradient.get<double>(i))) status->verdict = not_finite;
  });
}

constexpr KernelRow step_kernels[] = {{&check_finite_op, run_check_finite}};

}  // namespace

void move_all(const LaunchMode& mode, std::span<const Move> moves) {
  for (size_t first = 0; first < moves.size(); first += MoveKernel::most_moves) {
    MoveKernel kernel{};
    int64_t pieces = 0;
    for (size_t i = 0; i < MoveKernel::most_moves && first + i < moves.size(); ++i) {
      kernel.moves[i] = moves[first + i];
      pieces += parts_of(kernel.moves[i].bytes, sizeof(Piece));
    }
    for_each(mode, pieces, kernel);
  }
}

void signal_verdict(const Status* status, volatile int32_t* signal) {
  for_each({}, 1, [=] SPOOL_DEVICE(int64_t /*only*/) { *signal = status->verdict; });
}

}  // namespace spool::detail::gpu
