#include <spool/core/from_memory.hpp>
#include <spool/core/settings.hpp>
#include <spool/mpi.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/views.hpp>

#include <algorithm>
#include <sstream>
#include <thread>
#include <unordered_map>

#include "autograd/internal/tape.hpp"
#include "core/internal/apply.hpp"
#include "core/internal/context.hpp"
#include "core/internal/random_state.hpp"
#include "core/internal/system.hpp"
#include "mpi/src/exchange.hpp"
#include "mpi/src/world.hpp"
#include "nn/internal/replicas.hpp"

namespace spool::detail {
namespace {

constexpr const char* parallel_name = "mpi::DataParallel";

/// A static DataParallel outlives its thread's variables, and must then leave them alone.
constinit thread_local bool thread_has_ended = false;

/// The parameters of each DataParallel that lives, oldest first.
struct SharedModels : std::vector<const std::vector<nn::NamedTensor>*> {
  ~SharedModels() { thread_has_ended = true; }
};
thread_local SharedModels shared_models;

/// Those of `found` that belong to a shared model, in an order that all ranks agree on; and what they must
/// agree on beside.
std::pair<std::vector<Tensor*>, uint64_t> shared_gradients(std::span<LeafGradient> found) {
  std::unordered_map<const TensorImpl*, Tensor*> by_leaf;
  for (LeafGradient& entry : found) by_leaf[&impl(entry.leaf)] = &entry.gradient;
  std::vector<Tensor*> gradients;
  std::string kinds;
  for (const std::vector<nn::NamedTensor>* model : shared_models) {
    for (const nn::NamedTensor& parameter : *model) {
      const auto entry = by_leaf.extract(&impl(parameter.tensor));
      kinds += !entry ? '-' : entry.mapped()->is_sparse() ? 's' : 'd';
      if (entry) gradients.push_back(entry.mapped());
    }
  }
  return {gradients, fingerprint(kinds)};
}

/// A gradient of this size is a large message by itself, and joining it to others would only copy it twice.
constexpr int64_t own_message_bytes = 512 << 10;

/// The other dense gradients of a dtype go as one message.
void average_gradients(std::span<LeafGradient> found) {
  const auto [gradients, purpose] = shared_gradients(found);
  std::map<DType, std::vector<Tensor*>> dense;
  for (Tensor* gradient : gradients) {
    if (gradient->is_sparse()) continue;
    if (gradient->numel() * size_of(gradient->dtype()) < own_message_bytes) {
      dense[gradient->dtype()].push_back(gradient);
    } else {
      *gradient = combine_over_ranks("backward", *gradient, Combine::mean, purpose);
    }
  }
  for (const auto& [dtype, group] : dense) {
    std::vector<Tensor> pieces;
    std::vector<int64_t> sizes;
    for (const Tensor* gradient : group) {
      pieces.push_back(reshape(*gradient, {gradient->numel()}));
      sizes.push_back(gradient->numel());
    }
    pieces = split(combine_over_ranks("backward", cat(pieces), Combine::mean, purpose), sizes);
    for (size_t i = 0; i < group.size(); ++i) *group[i] = reshape(pieces[i], group[i]->shape());
  }
  for (Tensor* gradient : gradients) {
    if (!gradient->is_sparse()) continue;
    *gradient = gradient->requires_grad()
                    ? combine_over_ranks("backward", gradient->to_dense(), Combine::mean, purpose)
                    : mean_of_slices(*gradient, purpose);
  }
}

void sum_over_replicas(std::span<double> values) {
  World& world = World::get();
  world.meet_or_throw("fit");
  if (world.size() > 1) world.sum(values.data(), std::ssize(values), DType::f64);
}

Tensor gather_from_replicas(const Tensor& own) {
  const World& world = World::get();
  std::vector<Tensor> places(static_cast<size_t>(world.size()), zeros_like(own));
  places[static_cast<size_t>(world.rank())] = own;
  return combine_over_ranks("fake_quantize", stack(places), Combine::sum);
}

void share_random_state() {
  World& world = World::get();
  world.meet_or_throw("fit");
  world.broadcast(random_state_data(), 2 * sizeof(int64_t), 0);
}

/// Hooks into the library's layers, or out of them once no model is shared.
void follow_shared_models() {
  World& world = World::get();
  if (world.size() == 1) return;
  const bool any = !shared_models.empty();
  set_gradient_exchange(any ? average_gradients : nullptr);
  random_stream_of_replica = any ? world.rank() : 0;
  thread_replicas = {};
  if (!any) return;
  thread_replicas = {world.rank(),          world.size(),         sum_over_replicas, mpi::set_share,
                     batch_norm_over_ranks, gather_from_replicas, share_random_state};
}

std::string text_of_rank(int root, std::string text) {
  World& world = World::get();
  int64_t size = std::ssize(text);
  world.broadcast(&size, sizeof size, root);
  text.resize(static_cast<size_t>(size));
  world.broadcast(text.data(), size, root);
  return text;
}

/// Throws on all ranks, with the first line that differs, unless all have the same text.
void require_same_lines(const char* complaint, const std::string& text) {
  World& world = World::get();
  world.meet_or_throw(parallel_name, static_cast<int64_t>(fingerprint(text)));
  for (int other = 1; other < world.size(); ++other) {
    if (world.tickets()[static_cast<size_t>(other)].value == world.tickets()[0].value) continue;
    std::istringstream first(text_of_rank(0, text));
    std::istringstream second(text_of_rank(other, text));
    const auto next_line = [](std::istream& lines) {
      std::string line;
      return std::getline(lines >> std::ws, line) ? line : "nothing more";
    };
    std::string lines[2];
    while (lines[0] == lines[1] && (first || second)) {
      lines[0] = next_line(first);
      lines[1] = next_line(second);
    }
    fail(parallel_name, "{}: rank 0 has {}, where rank {} has {}", complaint, lines[0], other, lines[1]);
  }
}

std::string structure_of(const nn::Module& model) {
  std::string text = nn::to_string(model);
  for (const auto& list : {model.named_parameters(), model.named_buffers()}) {
    for (const nn::NamedTensor& entry : list) {
      text += fmt::format("\n\"{}\" as {} {}{}", entry.name, entry.tensor.dtype(), entry.tensor.shape(),
                          entry.tensor.requires_grad() ? "" : ", not trained");
    }
  }
  return text;
}

std::span<std::byte> bytes_in(const Tensor& contiguous) {
  return {impl(contiguous).data(), static_cast<size_t>(contiguous.numel() * size_of(contiguous.dtype()))};
}

}  // namespace
}  // namespace spool::detail

namespace spool::mpi {

using namespace detail;

DataParallel::DataParallel(const nn::Module& model) : parameters_(model.named_parameters()) {
  if (recording()) fail(parallel_name, "cannot be made inside a compiled step");
  require_same_lines("the models differ", structure_of(model));
  const NoGrad no_grad;
  std::vector<nn::NamedTensor> tensors = parameters_;
  for (const nn::NamedTensor& buffer : model.named_buffers()) tensors.push_back(buffer);
  for (const auto& [name, tensor] : tensors) {
    if (tensor.is_sparse() || tensor.device() != Device::cpu)
      fail(parallel_name, "\"{}\" must be dense and on the cpu", name);
    check_writable(parallel_name, tensor, {});
    state_[name] = tensor;
  }
  World& world = World::get();
  for (const auto& [name, tensor] : state_) {
    const Tensor values = tensor.clone();
    world.broadcast(bytes_in(values).data(), std::ssize(bytes_in(values)), 0);
    if (world.rank() > 0) tensor.copy_(values);
  }
  world.broadcast(random_state_data(), 2 * sizeof(int64_t), 0);
  // Ranks that are not bound to cores would each start a thread for every core, or take the whole quota.
  const int cores = cores_within_quota(std::max(static_cast<int>(std::thread::hardware_concurrency()), 1));
  set_num_threads(std::clamp(cores / world.ranks_on_this_machine(), 1, get_num_threads()));
  shared_models.push_back(&parameters_);
  follow_shared_models();
}

DataParallel::~DataParallel() {
  if (thread_has_ended) return;
  std::erase(shared_models, &parameters_);
  follow_shared_models();
}

void DataParallel::check_in_sync() const {
  if (recording()) fail(parallel_name, "check_in_sync() cannot be called inside a compiled step");
  const NoGrad no_grad;
  std::string text;
  for (const auto& [name, tensor] : state_) {
    const Tensor values = tensor.to(Device::cpu).contiguous();
    const std::span<std::byte> bytes = bytes_in(values);
    text += fmt::format("\"{}\" with the checksum {:016x}\n", name,
                        fingerprint({reinterpret_cast<const char*>(bytes.data()), bytes.size()}));
  }
  require_same_lines("the ranks have drifted apart", text);
}

}  // namespace spool::mpi
