// A graph made ready to run on the CPU: a flat list of kernels, already chosen, over one arena.
#pragma once
#include <list>

#include "compiler/internal/executable.hpp"
#include "targets/cpu/fused_kernels.hpp"

namespace spool::detail {

class Program final : public Executable {
 public:
  explicit Program(Graph graph);

  Outcome run() noexcept override;
  void copy_output(size_t output, void* to) const noexcept override;

 private:
  struct Launch {
    Buffers buffers;
    Kernel kernel;
  };
  /// An operand whose address changes from call to call.
  struct Patch {
    void** operand;
    BufferId buffer;
    int64_t offset;
  };

  Needs choose(size_t place) override;
  void lay_out() override;
  void restore() const noexcept;
  bool launch_timed(size_t place, Fault& fault) noexcept;
  void* address_of(const Value& value) const { return bases_[value.buffer] + value.offset; }

  std::vector<Launch> launches_;
  std::list<BlockChain> chains_;
  std::vector<void*> operands_;
  std::vector<Patch> patches_;
  Ref<Storage> arena_;
  BufferId random_state_ = no_buffer;
};

}  // namespace spool::detail
