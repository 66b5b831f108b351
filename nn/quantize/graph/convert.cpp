// Rewrites an f32 flow in int8. Each value is made as codes or as reals when a step first asks for it so.
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/reduce.hpp>
#include <spool/ops/views.hpp>

#include <algorithm>
#include <set>

#include "core/internal/warn.hpp"
#include "nn/quantize/graph/folding.hpp"
#include "ops/internal/activations.hpp"
#include "ops/internal/arithmetic.hpp"
#include "ops/internal/indexing.hpp"
#include "ops/internal/int8.hpp"
#include "ops/internal/math.hpp"
#include "ops/internal/matmul.hpp"
#include "ops/internal/norm.hpp"
#include "ops/internal/quantize.hpp"
#include "ops/internal/reduce.hpp"
#include "ops/internal/slice.hpp"

namespace spool::detail {
namespace {

/// (codes, quantization) -> f32
constexpr Op dequantize_by_op{.name = "dequantize", .decompose = [](Inputs in, const Attrs&) {
                                return TensorList{(in[0].to(DType::f32) - in[1][1]) * in[1][0]};
                              }};

/// The ops that may become a table: none is so steep, as log is, that rounding its input would ruin it.
bool suits_table(const Op* op) {
  constexpr const Op* gentle[] = {&relu_op,      &hardtanh_op, &clamp_op,    &leaky_relu_op, &prelu_op,
                                  &sigmoid_op,   &tanh_op,     &gelu_op,     &gelu_tanh_op,  &silu_op,
                                  &hardswish_op, &elu_op,      &softplus_op, &erf_op,        &abs_op,
                                  &maximum_op,   &minimum_op,  &affine_op,   &div_number_op, &add_op,
                                  &sub_op,       &mul_op,      &div_op};
  return std::ranges::count(gentle, op) > 0;
}

/// Whether the step's first result is some of its first input's values.
bool picks_values(const Flow::Step& step) {
  return step.is_view() || step.op == &max_pool_op || step.op == &amax_op || step.op == &amin_op ||
         (step.op == &gather_op && step.attrs.as<GatherAttrs>().skipped == no_index);
}

class Int8Converter {
  using Id = Flow::Id;
  using Step = Flow::Step;

 public:
  /// `grids` has each quantization under the value whose range it spans.
  Int8Converter(const Flow& flow, const Ranges& ranges, const nn::QuantizeGraphOptions& options,
                std::map<Id, Quantization>& grids)
      : out{flow, {}, {}, {}},
        flow_(flow),
        ranges_(ranges),
        grids_(grids),
        forms_(flow.values.size()),
        gives_codes_(options.int8_outputs || options.integer_only) {
    out.steps.clear();
    survey();
    for (Id& input : out.inputs) {
      const bool coded = (options.int8_inputs || options.integer_only) && is_f32(input);
      out.input_grids.push_back(coded ? stored(grid_for(input)) : 0);
      if (!coded) continue;
      const Id codes = out.add({DType::i8, flow.values[input].shape});
      give_codes(input, grid_for(input), codes);
      input = codes;
    }
    for (const Step& step : flow.steps) {
      const auto learns = [&](Id id) { return flow.values[id].learns; };
      if (std::ranges::none_of(step.inputs, learns) && !step.inputs.empty() && is_f32(step.inputs[0]) &&
          convert(step))
        continue;
      keep(step);
    }
    for (Id& output : out.outputs) {
      const bool coded = gives_codes_ && is_f32(output);
      if (coded && flow.values[output].learns) fail("quantize_graph", "an output that learns cannot be int8");
      const Id given = std::exchange(output, coded ? codes(output) : real(output));
      out.output_grids.push_back(coded ? stored(forms_[given].grid) : 0);
    }
  }

  Int8Flow out;
  bool has_products = false;
  bool widened = false;  ///< A grid has changed, which earlier steps may have used.

 private:
  /// What has become of a value of the f32 flow.
  struct Form {
    std::vector<const Step*> users;  ///< Null for an output.
    const Step* maker = nullptr;
    bool wanted_as_codes = false;
    bool coded = false;  ///< It comes from codes, with no f32 step between.
    Id grid = 0;
    Id source = 0;  ///< The value of which it is an elementwise function.
    Id codes = 0;
    Id real = 0;
    std::function<Id()> make_codes;
    std::function<Id()> make_real;
  };

  bool is_f32(Id id) const { return id != 0 && flow_.values[id].dtype == DType::f32; }
  const Shape& shape_of(Id id) const { return flow_.values[id].shape; }
  const Step* only_user(Id id) const { return forms_[id].users.size() == 1 ? forms_[id].users[0] : nullptr; }

  void survey() {
    for (const Id id : flow_.outputs)
      forms_[id].users.push_back(nullptr), forms_[id].wanted_as_codes = gives_codes_;
    for (auto step = flow_.steps.rbegin(); step != flow_.steps.rend(); ++step) {
      for (const Id id : step->results) forms_[id].maker = &*step;
      const bool passes =
          step->is_view() || (suits_table(step->op) && step->op != &add_op && step->op != &sub_op);
      const bool wants =
          passes
              ? forms_[step->results[0]].wanted_as_codes
              : picks_values(*step) || step->is("cat") || step->is("pad") || step->op == &flow_rounding_op ||
                    std::set{&conv_op, &product_op, &add_op, &sub_op, &avg_pool_op, &mean_op, &batch_norm_op}
                        .contains(step->op);
      for (const Id id : step->inputs)
        forms_[id].users.push_back(&*step), forms_[id].wanted_as_codes |= wants;
    }
  }

  /// Looks ahead through the steps that keep codes as they are, so that those need no other grid.
  Id grid_for(Id id) {
    for (const Step* user = only_user(id); user != nullptr; user = only_user(id)) {
      if (!picks_values(*user) && !user->is("cat") && !user->is("pad") && !taken_in_.contains(user) &&
          !Epilogue().take_in(flow_, *user, id, -1)) {
        break;
      }
      id = user->results[0];
    }
    const std::vector<const Step*>& users = forms_[id].users;
    const auto rounds = [](const Step* user) { return user != nullptr && user->op == &flow_rounding_op; };
    if (!users.empty() && std::ranges::all_of(users, rounds)) return grid_of_rounding(*users[0]);
    const auto [low, high] = ranges_[id];
    if (!std::isfinite(low) || !std::isfinite(high)) {
      fail("quantize_graph", "the values of {} must be finite, got {} to {}",
           forms_[id].maker != nullptr ? forms_[id].maker->op->name : "the samples", low, high);
    }
    return grids_.try_emplace(id, grid_over(low, high)).first->first;
  }

  /// Roundings that agree share one.
  Id grid_of_rounding(const Step& rounding) {
    const Step& first = *std::ranges::find_if(flow_.steps, [&](const Step& step) {
      return step.op == rounding.op && step.attrs == rounding.attrs;
    });
    return grids_.try_emplace(first.results[0], rounding.attrs.as<Quantization>()).first->first;
  }

  /// The grid, once its steps are so wide that no multiplier overflows.
  Quantization at_least(Id grid, double scale) {
    if (grids_[grid].scale < scale) grids_[grid].scale = static_cast<float>(1.01 * scale), widened = true;
    return grids_[grid];
  }

  Id constant(const char* role, const Tensor& tensor) {
    return out.add({.dtype = tensor.dtype(), .tensor = tensor, .name = role});
  }
  Id whole_numbers(const char* role, const Tensor& values) {
    return constant(role, round(values).to(DType::i32));
  }
  template <class... Numbers>
  Id terms(Numbers... numbers) {
    return whole_numbers("terms", tensor<double>({static_cast<double>(numbers)...}, {sizeof...(numbers)}));
  }
  Id stored(Id grid) {
    return constant("quantization", quantization_operand("quantize_graph", grids_[grid]));
  }

  Id emit(const Op& op, const Attrs& attrs, std::vector<Id> inputs, DType dtype = DType::i8,
          std::vector<uint64_t> growth = {}) {
    return out.steps.emplace_back(Step{&op, attrs, std::move(inputs), {out.add({dtype})}, std::move(growth)})
        .results[0];
  }
  Id emit_on_codes(const Step& step, std::vector<Id> inputs, DType dtype = DType::i8) {
    return emit(step.op == &max_pool_op ? int8_max_pool_op : *step.op, step.attrs, std::move(inputs), dtype,
                step.growth);
  }
  Id reshaped(Id id, const Shape& shape) { return emit(flow_reshape_op, shape, {id}, out.values[id].dtype); }
  Id shaped_like(Id id, Id like) { return reshaped(id, shape_of(like).replaced(0, -1)); }

  /// The step as it is, on reals.
  Id keep(const Step& step) {
    Step same = step;
    for (Id& id : same.inputs) id = real(id);
    out.steps.push_back(same);
    return step.results.empty() ? 0 : step.results[0];
  }

  void give_codes(Id id, Id grid, Id codes) {
    forms_[id].coded = true, forms_[id].grid = grid, forms_[id].codes = codes;
  }

  Id real(Id id) {
    Form& form = forms_[id];
    if (form.real != 0) return form.real;
    if (form.make_real && (form.users.size() == 1 || !form.wanted_as_codes))
      return form.real = form.make_real();
    if (!form.coded) return id;
    const Id given = codes(id);
    return form.real = emit(dequantize_by_op, {}, {given, stored(form.grid)}, DType::f32);
  }

  /// Sets the form's grid too.
  Id codes(Id id) {
    Form& form = forms_[id];
    if (form.codes == 0)
      form.codes = form.make_codes ? form.make_codes() : codes_on(id, form.grid = grid_for(id));
    return form.codes;
  }

  Id codes_on(Id id, Id grid) {
    if (flow_.is_constant(id))
      return constant("codes", quantize(flow_.values[id].tensor, grids_[grid]).codes());
    if (!forms_[id].coded && !forms_[id].make_codes)
      return emit(quantize_by_op, {}, {real(id), stored(grid)});
    const Id given = codes(id);
    return forms_[id].grid == grid ? given : table(id, id, grid);
  }

  Id table(Id source, Id result, Id grid) {
    const Id given = codes(source);
    const Tensor all = dequantize(QTensor(arange(-128, 128).to(DType::i8), grids_[forms_[source].grid]));
    return emit(
        map_codes_op, {},
        {given,
         constant("table", quantize(flow_.functions_of(source, all).at(result), grids_[grid]).codes())});
  }

  /// False if the step is to be kept.
  bool convert(const Step& step) {
    const Op* op = step.op;
    if (step.results.empty()) return false;
    const Id x = step.inputs[0], y = step.results[0];
    if (taken_in_.contains(&step))
      return pass_on(step, *std::ranges::find_if(step.inputs, [&](Id id) { return forms_[id].coded; }));
    if (op == &conv_op || op == &product_op) return convert_product(step);
    if (op == &flow_rounding_op)
      return give_codes(y, grid_of_rounding(step), codes_on(x, grid_of_rounding(step))), true;
    if (picks_values(step))
      return (step.results.size() == 1 || forms_[step.results[1]].users.empty()) && pass_on(step, x);
    if (step.is("cat") || step.is("pad")) return convert_join(step);
    if (op == &avg_pool_op || op == &mean_op) return forms_[x].coded && convert_average(step);
    if ((op == &argmax_op || op == &argmin_op) && forms_[x].coded && gives_codes_)
      return forms_[y].real = emit_on_codes(step, {codes(x)}, DType::i64), true;
    return convert_function(step) || convert_sum(step) || convert_scaling(step);
  }

  /// For a step that gives codes of `x` on their grid. The rounding of an f32 `x` moves before it.
  bool pass_on(const Step& step, Id x) {
    const Id y = step.results[0];
    const bool is_gone = taken_in_.contains(&step);
    Form& form = forms_[y];
    form.coded = forms_[x].coded;
    if (!form.coded && (flow_.is_constant(x) || only_user(x) == nullptr || step.op == &gather_op))
      return false;
    form.make_codes = [=, this, &step] {
      std::vector<Id> inputs{codes(x)};
      if (step.op == &gather_op) inputs.push_back(real(step.inputs[1]));
      forms_[y].grid = forms_[x].grid;
      return is_gone ? inputs[0] : emit_on_codes(step, inputs);
    };
    if (form.coded && (is_gone || step.is_view()))
      form.make_real = [=, this, &step] { return is_gone ? real(x) : keep(step); };
    return form.coded;
  }

  /// The constant with which a step pads.
  Id padding_of(const Step& pad) const {
    const Step* repeat = forms_[pad.inputs[1]].maker;
    return repeat != nullptr && repeat->is("expand") && flow_.is_scalar(repeat->inputs[0]) ? repeat->inputs[0]
                                                                                           : 0;
  }
  bool pads_with_zeros(const Step* step) const {
    return step != nullptr && step->is("pad") && padding_of(*step) != 0 &&
           flow_.values[padding_of(*step)].tensor.item<double>() == 0;
  }

  /// cat and pad. With no codes among the inputs, they are int8 only if codes are asked for.
  bool convert_join(const Step& step) {
    const Id x = step.inputs[0], y = step.results[0];
    const bool pads = step.is("pad");
    if (!is_f32(y) || (pads && padding_of(step) == 0) ||
        !std::ranges::all_of(step.inputs, [&](Id id) { return is_f32(id); }))
      return false;
    forms_[y].make_codes = [=, this, &step] {
      const bool keeps_grid = pads_with_zeros(&step) && (forms_[x].coded || forms_[x].codes != 0);
      if (keeps_grid) codes(x);
      const Id grid = forms_[y].grid = keeps_grid ? forms_[x].grid : grid_for(y);
      std::vector<Id> pieces{keeps_grid ? codes(x) : codes_on(x, grid)};
      for (size_t i = 1; i < step.inputs.size(); ++i) {
        pieces.push_back(
            pads ? emit_on_codes(*forms_[step.inputs[1]].maker, {codes_on(padding_of(step), grid)})
                 : codes_on(step.inputs[i], grid));
      }
      return emit_on_codes(step, pieces);
    };
    return forms_[y].coded = std::ranges::any_of(step.inputs, [&](Id id) { return forms_[id].coded; }) &&
                             std::ranges::all_of(step.inputs, [&](Id id) {
                               return pads || has_codes(id) || flow_.is_constant(id);
                             });
  }
  bool has_codes(Id id) const { return forms_[id].coded || forms_[id].codes != 0; }

  bool convert_average(const Step& step) {
    const Id x = step.inputs[0], y = step.results[0];
    PoolAttrs pool{{1, 1, 0, 1}, 1, 1};
    bool is_over_planes = true;
    if (step.op == &mean_op) {
      const auto& dims = step.attrs.as<ReduceAttrs>();
      if (dims.first == 0 || !flow_.values[x].batch_first || shape_of(x).numel() == 0) return false;
      const AroundDim around = around_reduced(shape_of(x), dims);
      is_over_planes = shape_of(x).rank() == 4 && dims.first == 2 && dims.end == 4;
      pool = is_over_planes
                 ? PoolAttrs{{{shape_of(x)[2], shape_of(x)[3]}, 1, 0, 1}, {shape_of(x)[2], shape_of(x)[3]}, 1}
                 : PoolAttrs{{{around.size, 1}, 1, 0, 1}, {around.size, around.inner}, {1, around.inner}};
    } else {
      pool = step.attrs.as<PoolAttrs>();
    }
    if (largest_window(pool) > max_int8_terms || !step.growth.empty()) return false;
    const Id images =
        is_over_planes ? codes(x) : reshaped(codes(x), {-1, 1, pool.image.height, pool.image.width});
    const Id grid = grid_for(y);
    const Quantization from = grids_[forms_[x].grid], to = at_least(grid, from.scale / 63);
    const Id means = emit(int8_avg_pool_op, pool,
                          {images, terms(from.zero_point, to.zero_point, from.scale / to.scale * 0x1p25)});
    return give_codes(y, grid, step.op == &mean_op ? shaped_like(means, y) : means), true;
  }

  /// An elementwise function of one value, however many steps it has, is one table.
  bool convert_function(const Step& step) {
    const Id y = step.results[0];
    std::set<Id> sources;
    for (const Id id : step.inputs) {
      if (!flow_.is_scalar(id)) sources.insert(forms_[id].source != 0 ? forms_[id].source : id);
    }
    if (!suits_table(step.op) || sources.size() != 1 ||
        (step.op == &div_op && !flow_.is_scalar(step.inputs[1])))
      return false;
    const Id source = *sources.begin();
    if (!forms_[source].coded || shape_of(source) != shape_of(y)) return false;
    forms_[y].source = source;
    forms_[y].make_codes = [=, this] { return table(source, y, forms_[y].grid = grid_for(y)); };
    forms_[y].make_real = [this, &step] { return keep(step); };
    return forms_[y].coded = true;
  }

  /// Takes into the epilogue what follows `id` and is its only use.
  void look_ahead(Epilogue& epilogue, Id id, int64_t axis) {
    for (const Step* user = only_user(id); user != nullptr; id = user->results[0], user = only_user(id)) {
      if (epilogue.take_in(flow_, *user, id, axis)) {
        taken_in_.insert(user);
        continue;
      }
      const std::optional<int64_t> moved = Epilogue::axis_after(flow_, *user, axis);
      if (!moved || (user->results.size() > 1 && !forms_[user->results[1]].users.empty())) return;
      axis = *moved;
    }
  }

  bool convert_sum(const Step& step) {
    if (step.op != &add_op && step.op != &sub_op) return false;
    const Id a = step.inputs[0], b = step.inputs[1], y = step.results[0];
    if (shape_of(a) != shape_of(b) || !has_codes(a) || !has_codes(b) || !(forms_[a].coded || forms_[b].coded))
      return false;
    Epilogue epilogue;
    look_ahead(epilogue, y, -1);
    const Id left = codes(a), right = codes(b), grid = grid_for(y);
    const Quantization p = grids_[forms_[a].grid], q = grids_[forms_[b].grid],
                       to = at_least(grid, std::max(p.scale, q.scale) / 32);
    const int64_t times_a = std::llround(p.scale / to.scale * 65536);
    const int64_t times_b = std::llround(q.scale / to.scale * 65536) * (step.op == &add_op ? 1 : -1);
    const int64_t offset = to.zero_point * 65536 + 32768 - p.zero_point * times_a - q.zero_point * times_b;
    const auto [low, high] = epilogue.bounds_on(to);
    return give_codes(y, grid,
                      emit(int8_add_op, {}, {left, right, terms(times_a, times_b, offset, low, high)})),
           true;
  }

  /// A gain and a bias for each channel that follow no product are a depthwise convolution.
  bool convert_scaling(const Step& step) {
    const auto x = std::ranges::find_if(step.inputs, [&](Id id) { return forms_[id].coded; });
    if (x == step.inputs.end() || !flow_.values[*x].batch_first || shape_of(*x).numel() == 0) return false;
    const Shape& shape = shape_of(*x);
    for (int64_t axis = 1; axis < shape.rank(); ++axis) {
      const int64_t channels = shape[axis];
      Epilogue epilogue{ones({channels}, DType::f64), zeros({channels}, DType::f64), {}};
      if (!epilogue.take_in(flow_, step, *x, axis)) continue;
      const bool is_image = shape.rank() == 4 && axis == 1;
      const Size2d size = is_image ? Size2d{shape[2], shape[3]} : Size2d{1, AroundDim(shape, axis).inner};
      const Id y = step.results[0], given = codes(*x);
      look_ahead(epilogue, y, axis);
      give_product(y, is_image ? given : reshaped(given, {-1, channels, 1, size.width}), forms_[*x].grid,
                   ones({channels, 1, 1, 1}), epilogue, {1, 0, 1, channels, size, 1, size}, !is_image);
      return true;
    }
    return false;
  }

  bool convert_product(const Step& step) {
    Id x = step.inputs[0];
    const Id y = step.results[0], w = step.inputs[1], b = step.inputs.size() > 2 ? step.inputs[2] : 0;
    if (!flow_.is_constant(w) || flow_.values[w].kept || (b != 0 && !flow_.is_constant(b)) ||
        !step.growth.empty())
      return false;
    Tensor weight = flow_.values[w].tensor;
    ConvAttrs conv{1, 0, 1, 1, 1, 1, 1};
    if (step.op == &product_op) {
      const auto [transposes_x, transposes_weight] = step.attrs.as<ProductAttrs>();
      if (weight.dim() != 2 || transposes_x != 0) return false;
      if (transposes_weight == 0) weight = transpose(weight, 0, 1);
    } else {
      conv = step.attrs.as<ConvAttrs>();
    }
    if (weight.numel() == 0 || weight.numel() / weight.size(0) > max_int8_terms) return false;
    if (const Step* pad = forms_[x].maker;
        step.op == &conv_op && pads_with_zeros(pad) && flow_.values[pad->inputs[0]].batch_first) {
      const Shape &inner = shape_of(pad->inputs[0]), &before = pad->attrs.as<PadAttrs>().before;
      const auto adds = [&](int64_t dim) { return std::max<int64_t>(before[dim], 0); };
      if (inner[0] == shape_of(x)[0] && inner[1] == shape_of(x)[1] && inner.numel() > 0) {
        conv.padding = {conv.padding.height + adds(2), conv.padding.width + adds(3)};
        conv.image = {inner[2], inner[3]};
        x = pad->inputs[0];
      }
    }
    const Shape channels{weight.size(0)};
    Epilogue epilogue{ones(channels, DType::f64),
                      b != 0 ? flow_.values[b].tensor.to(DType::f64) : zeros(channels, DType::f64),
                      {}};
    look_ahead(epilogue, y, step.op == &conv_op ? 1 : shape_of(y).rank() - 1);
    const Id given = codes(x);
    give_product(y, given, forms_[x].grid, weight, epilogue, conv, false);
    return has_products = true;
  }

  void give_product(Id y, Id x, Id grid, const Tensor& weight, const Epilogue& epilogue,
                    const ConvAttrs& conv, bool reshapes) {
    const Quantization from = grids_[grid];
    const QWeight folded = folded_weight(weight, epilogue, from.scale);
    const bool is_conv = weight.dim() == 4, leaks = epilogue.slopes.defined();
    forms_[y].coded = true;
    forms_[y].make_real = [=, this] {
      const Id result =
          emit(is_conv ? int8_conv_op : int8_linear_op, Int8Attrs{epilogue.low, epilogue.high, conv},
               {x, stored(grid), constant("weight_codes", folded.codes),
                constant("weight_scales", folded.scales), constant("bias", epilogue.bias.to(DType::f32)),
                leaks ? constant("slopes", epilogue.slopes.to(DType::f32)) : 0, 0},
               DType::f32);
      return reshapes ? shaped_like(result, y) : result;
    };
    forms_[y].make_codes = [=, this] {
      const Tensor unit = folded.scales.to(DType::f64) * from.scale;
      const Tensor steepest = leaks ? unit * clamp_min(abs(epilogue.slopes), 1) : unit;
      const Quantization to = at_least(forms_[y].grid = grid_for(y), 2.01 * max(steepest).item<double>());
      const Tensor multipliers = unit * (0x1p32 / to.scale);
      const auto [low, high] = epilogue.bounds_on(to);
      const Id result =
          emit(is_conv ? fixed_conv_op : fixed_linear_op, is_conv ? Attrs(conv) : Attrs(),
               {x, terms(from.zero_point, to.zero_point, low, high), constant("weight_codes", folded.codes),
                whole_numbers("multipliers", multipliers), whole_numbers("bias", epilogue.bias / unit),
                leaks ? whole_numbers("negative_multipliers", multipliers * epilogue.slopes) : 0});
      return reshapes ? shaped_like(result, y) : result;
    };
  }

  const Flow& flow_;
  const Ranges& ranges_;
  std::map<Id, Quantization>& grids_;
  std::vector<Form> forms_;
  std::set<const Step*> taken_in_;
  bool gives_codes_;
};

/// Gives each tensor a key and memory of its own, and lists the steps that compute in floating point.
void finish_int8_flow(Int8Flow& flow, const nn::QuantizeGraphOptions& options) {
  std::map<Flow::Id, Tensor> grids;
  for (const auto* ids : {&flow.input_grids, &flow.output_grids}) {
    for (size_t i = 0; i < ids->size(); ++i) {
      grids[(*ids)[i]] = flow.values[(*ids)[i]].tensor;
      flow.values[(*ids)[i]].name =
          fmt::format("{}.{}.quantization", ids == &flow.input_grids ? "inputs" : "outputs", i);
    }
  }
  flow.prune();
  for (const auto& [id, tensor] : grids) flow.values[id].tensor = tensor;

  std::set<Flow::Id> named;
  std::map<std::string, int> counts;
  for (const Flow::Step& step : flow.steps) {
    const std::string prefix = fmt::format("{}.{}.", step.op->name, counts[step.op->name]++);
    bool is_real = false, learns = false;
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      Flow::Value& input = flow.values[step.inputs[i]];
      if (flow.is_constant(step.inputs[i]) && named.insert(step.inputs[i]).second)
        input.name = prefix + (input.name.empty() || step.is("cat") ? std::to_string(i) : input.name);
      is_real |= step.inputs[i] != 0 && is_floating(input.dtype);
      learns |= input.learns || input.kept;
    }
    for (const Flow::Id id : step.results)
      flow.values[id].tensor = Tensor(), is_real |= id != 0 && is_floating(flow.values[id].dtype);
    if (!is_real || step.is_view() ||
        std::set{&quantize_by_op, &dequantize_by_op, &int8_linear_op, &int8_conv_op}.contains(step.op))
      continue;
    const std::string& name = flow.f32_ops.emplace_back(step.op->view != nullptr ? "copy_" : step.op->name);
    if (!learns && !options.integer_only)
      warn("quantize_graph: " + name, "has no int8 form here, and stays f32; see f32_ops()");
  }
  for (Flow::Id id = 0; id < flow.values.size(); ++id) {
    Flow::Value& value = flow.values[id];
    if (!value.tensor.defined()) continue;
    value.tensor = value.tensor.clone().requires_grad_(value.learns);
    if (value.name.empty()) value.name = fmt::format("constants.{}", counts["constants"]++);
  }
}

}  // namespace

Int8Flow convert(const Flow& flow, const Ranges& ranges, const nn::QuantizeGraphOptions& options) {
  std::map<Flow::Id, Quantization> grids;
  while (true) {
    Int8Converter converter(flow, ranges, options, grids);
    if (!converter.has_products)
      fail("quantize_graph", "the model has no convolution or product with a frozen f32 weight to convert");
    if (converter.widened) continue;
    finish_int8_flow(converter.out, options);
    return std::move(converter.out);
  }
}

}  // namespace spool::detail
