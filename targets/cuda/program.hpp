// A graph made ready to run on the GPU. A call runs the step's few host ops, copies the arguments to fixed
// places, starts one CUDA graph, and waits only until that has passed its checks.
#pragma once
#include "compiler/internal/executable.hpp"
#include "compiler/internal/target.hpp"
#include "targets/cuda/dependencies.hpp"
#include "targets/cuda/driver.hpp"
#include "targets/cuda/step_kernels.hpp"

namespace spool::detail::gpu {

const DeviceTarget& target();

/// Moves the instructions that read or write host memory to the front, and gives their number. Refuses a
/// graph in which the host would have to wait for the device.
size_t put_host_work_first(Graph& graph);

class DeviceProgram final : public Executable {
 public:
  explicit DeviceProgram(Graph graph);
  ~DeviceProgram() override;

  Outcome run() noexcept override;
  void copy_output(size_t output, void* to) const noexcept override;

 private:
  /// The device's part of the step, in an order that is right.
  struct Work {
    void add(std::function<void()> start, std::vector<Access> touched);
    std::vector<driver::Task> tasks;
    std::vector<std::vector<Access>> accesses;
  };

  Needs choose(size_t place) override;
  void lay_out() override;

  bool is_on_device(BufferId buffer) const { return graph_.buffers[buffer].device != Device::cpu; }
  bool has_device_checks() const { return checks_.end > host_end_; }
  std::byte* address_of(const Value& value) const override;
  Status* status() const { return reinterpret_cast<Status*>(status_->data); }
  Gate gate_of(size_t place) const;

  void start_instruction(size_t place);
  void add_end_of_checks(Work& work);
  Work device_work();
  void capture();

  Outcome run_parts();
  void start_device_part();
  void move_arguments(bool back);

  size_t host_end_ = 0;
  std::vector<Kernel> host_kernels_;
  Ref<Storage> host_scratch_;
  Fault host_fault_;

  Ref<Storage> arena_;
  /// By buffer: the memory of host temporaries, and the fixed places of the device's arguments.
  std::vector<Ref<Storage>> own_memory_;
  std::vector<bool> is_written_;
  std::vector<Move> moves_;
  Ref<Storage> status_;
  std::shared_ptr<volatile int32_t> signal_;

  std::function<void()> start_graph_;
  bool lengths_are_new_ = false;
  std::string driver_error_;
};

}  // namespace spool::detail::gpu
