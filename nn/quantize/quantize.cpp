#include <spool/core/settings.hpp>
#include <spool/nn/activations.hpp>
#include <spool/nn/containers.hpp>
#include <spool/nn/layers.hpp>
#include <spool/nn/norm.hpp>
#include <spool/nn/pool.hpp>
#include <spool/nn/quantize.hpp>
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/compare.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/reduce.hpp>

#include <algorithm>
#include <optional>
#include <set>

#include "core/internal/apply.hpp"
#include "core/internal/context.hpp"
#include "nn/internal/mode_scope.hpp"
#include "nn/internal/state.hpp"
#include "nn/modules/option_checks.hpp"
#include "nn/quantize/int8_layers.hpp"
#include "ops/internal/windows.hpp"

namespace spool::detail {
namespace {

using nn::Module;
using nn::ModuleSequence;

template <class Type>
const Type* if_a(const Module& module) {
  return dynamic_cast<const Type*>(&module);
}

std::string joined_name(const std::string& path, const std::string& name) {
  return path.empty() ? name : path + "." + name;
}

/// Calls `visit(container, whether it is a Sequential, its layers' full names)` for each Sequential and
/// ModuleList, innermost first.
template <class Visit>
void for_each_container(Module& module, const std::string& path, const Visit& visit) {
  std::vector<std::string> names;
  for (const nn::NamedModule& child : module.named_children()) {
    names.push_back(joined_name(path, child.name));
    for_each_container(*child.module, names.back(), visit);
  }
  if (auto* layers = dynamic_cast<ModuleSequence*>(&module))
    visit(*layers, module.is<nn::Sequential>(), names);
}

/// Empty unless `layer` has an int8 form.
std::optional<FakeInt8> fake_form_of(const Module& layer) {
  FakeInt8 fake;
  if (const auto* dense = if_a<nn::Linear>(layer)) {
    std::tie(fake.weight, fake.bias) = std::tie(dense->weight, dense->bias);
  } else if (const auto* line = if_a<nn::Conv1d>(layer)) {
    std::tie(fake.weight, fake.bias) = std::tie(line->weight, line->bias);
    const nn::Conv1dOptions& o = line->options();
    fake.layer = {"", 1, as_two_dims({o.stride, o.padding, o.dilation, o.groups}), o.padding_mode};
  } else if (const auto* plane = if_a<nn::Conv2d>(layer)) {
    std::tie(fake.weight, fake.bias) = std::tie(plane->weight, plane->bias);
    const nn::Conv2dOptions& o = plane->options();
    fake.layer = {"", 2, {o.stride, o.padding, o.dilation, o.groups, o.image_size}, o.padding_mode};
  }
  if (!fake.weight.defined() || fake.weight.numel() == 0) return {};
  if (fake.weight.numel() / fake.weight.size(0) > max_int8_terms) return {};
  fake.layer.text = nn::to_string(layer);
  if (spool::Conv2dOptions& conv = fake.layer.conv; fake.layer.dims > 0) {
    const Size2d window{fake.layer.dims == 2 ? fake.weight.size(2) : 1, fake.weight.size(-1)};
    const auto [before, after] = borders_of("quantize", {window, conv.stride, conv.padding, conv.dilation});
    if (before != after) return {};
    conv.padding = before;
  }
  fake.range = tensor<float>({INFINITY, -INFINITY}, {2}).to(fake.weight.device());
  fake.train(layer.is_training());
  return fake;
}

/// Folds the running statistics into weight and bias.
bool take_in_batch_norm(FakeInt8& fake, const Module& next) {
  const bool fits = fake.layer.dims == 2 ? next.is<nn::BatchNorm2d>() : next.is<nn::BatchNorm1d>();
  const auto* norm = if_a<nn::BatchNormState>(next);
  if (!fits || !norm->running_mean.defined() || norm->running_mean.numel() != fake.weight.size(0))
    return false;
  const NoGrad no_grad;
  Tensor gain = rsqrt(norm->running_var + norm->options().eps);
  if (norm->weight.defined()) gain = gain * norm->weight;
  Tensor bias = (fake.bias.defined() ? fake.bias - norm->running_mean : -norm->running_mean) * gain;
  if (norm->bias.defined()) bias = bias + norm->bias;
  const bool trained = fake.weight.requires_grad();
  fake.weight = (fake.weight * along_first_dim(gain, fake.weight.dim())).requires_grad_(trained);
  fake.bias = bias.requires_grad_(trained);
  fake.layer.needs_batch = true;
  return true;
}

bool take_in_activation(FakeInt8& fake, const Module& next) {
  FusedLayerSettings& layer = fake.layer;
  if (next.is<nn::ReLU>()) {
    layer.low = 0;
  } else if (const auto* six = if_a<nn::ReLU6>(next)) {
    std::tie(layer.low, layer.high) = std::pair(six->low(), six->high());
  } else if (const auto* hard = if_a<nn::Hardtanh>(next)) {
    std::tie(layer.low, layer.high) = std::pair(hard->min_val(), hard->max_val());
  } else if (const auto* leaky = if_a<nn::LeakyReLU>(next)) {
    fake.slopes = full({1}, leaky->negative_slope(), DType::f32, fake.weight.device());
  } else if (const auto* learned = if_a<nn::PReLU>(next)) {
    const int64_t count = learned->weight.numel();
    if (count != 1 && count != fake.weight.size(0)) return false;
    fake.slopes = learned->weight;
    fake.learns_slopes = true;
    layer.needs_batch |= count > 1;
  } else {
    return false;
  }
  return true;
}

/// Puts a FakeInt8 in the place of each layer that has one and is `wanted`.
void insert_where(const char* who, Module& model, double momentum,
                  const std::function<bool(const std::string&)>& wanted) {
  if (recording()) fail(who, "cannot convert a model inside a compiled step");
  int64_t inserted = 0;
  for_each_container(
      model, "", [&](ModuleSequence& layers, bool chained, const std::vector<std::string>& names) {
        for (int64_t i = 0; i < layers.size(); ++i) {
          const std::string& name = names[static_cast<size_t>(i)];
          std::optional<FakeInt8> fake = fake_form_of(layers[i]);
          if (!fake || !wanted(name)) continue;
          if (fake->weight.dtype() != DType::f32) {
            fail(who, "layer \"{}\" is {}; call to(DType::f32) first", name, fake->weight.dtype());
          }
          fake->momentum = momentum;
          int64_t next = i + 1;
          for (const auto take_in : {take_in_batch_norm, take_in_activation}) {
            if (!chained || next == layers.size() || !take_in(*fake, layers[next])) continue;
            fake->layer.text += " + " + layers[next].type_name();
            layers.replace(next++, nn::Identity());
          }
          layers.replace(i, *fake);
          ++inserted;
        }
      });
  if (inserted == 0) {
    fail(who, "the {} has no Linear, Conv1d or Conv2d to convert in a Sequential or a ModuleList",
         model.type_name());
  }
}

/// Whether quantizing before the layer, in eval mode, is the same as after it.
bool passes_codes(const Module& layer) {
  return layer.is<nn::Identity>() || layer.is<nn::Flatten>() || layer.is<nn::MaxPool1d>() ||
         layer.is<nn::MaxPool2d>() || layer.is<nn::Dropout>() || layer.is<nn::ZeroPad2d>();
}

/// Has each Int8 give codes if another follows, with nothing between them that needs real values.
void link_int8_layers(ModuleSequence& layers) {
  for (int64_t i = 0; i < layers.size(); ++i) {
    if (!layers[i].is<Int8>()) continue;
    int64_t next = i + 1;
    while (next < layers.size() && passes_codes(layers[next])) ++next;
    if (next == layers.size() || !layers[next].is<Int8>()) continue;
    layers[i].as<Int8>().feed(layers[next].as<Int8>());
    for (int64_t between = i + 1; between < next; ++between) {
      if (layers[between].is<nn::Dropout>()) layers.replace(between, nn::Identity());
      if (!layers[between].is<nn::ZeroPad2d>()) continue;
      Int8Pad padding;
      padding.amounts = layers[between].as<nn::ZeroPad2d>().amounts();
      padding.quantization = layers[next].as<Int8>().input_quantization();
      layers.replace(between, padding);
    }
  }
}

void replace_fakes(Module& model) {
  for_each_container(model, "",
                     [](ModuleSequence& layers, bool chained, const std::vector<std::string>& /*names*/) {
                       for (int64_t i = 0; i < layers.size(); ++i) {
                         if (layers[i].is<FakeInt8>()) layers.replace(i, Int8(layers[i].as<FakeInt8>()));
                       }
                       if (chained) link_int8_layers(layers);
                     });
  model.requires_grad_(false);
  model.eval();
}

std::vector<nn::NamedModule> fakes_in(const char* who, const Module& model) {
  std::vector<nn::NamedModule> fakes = model.named_modules();
  std::erase_if(fakes, [](const nn::NamedModule& entry) { return !entry.module->is<FakeInt8>(); });
  if (fakes.empty()) {
    fail(who, "needs a model from nn::fake_quantize(); nn::quantize(model, samples) takes an f32 one");
  }
  return fakes;
}

}  // namespace

void insert_fake_int8(Module& model, const nn::QuantizeOptions& options) {
  const char* who = "quantize";
  require_probability(who, "momentum", options.momentum);
  const std::vector<nn::NamedModule> modules = model.named_modules();
  for (const std::string& name : options.keep) {
    const auto found = std::ranges::find(modules, name, &nn::NamedModule::name);
    if (found == modules.end()) fail(who, "keep names \"{}\", and the model has no such layer", name);
    const Module& kept = *found->module;
    if (kept.named_children().empty() && !kept.is<nn::Linear>() && !kept.is<nn::Conv1d>() &&
        !kept.is<nn::Conv2d>()) {
      fail(who, "keep takes a Linear, a Conv1d, a Conv2d or a container, and \"{}\" is a {}", name,
           kept.type_name());
    }
  }
  insert_where(who, model, options.momentum, [&](const std::string& name) {
    return std::ranges::none_of(options.keep, [&](const std::string& kept) {
      return name == kept || name.starts_with(joined_name(kept, ""));
    });
  });
}

void convert_to_int8(Module& model) {
  for (const nn::NamedModule& entry : fakes_in("quantize", model)) {
    const FakeInt8& fake = entry.module->as<FakeInt8>();
    if (const std::vector<float> range = fake.range.to_vector<float>(); !std::isfinite(range[1] - range[0])) {
      fail("quantize", "layer \"{}\" has seen no input; train or calibrate() the model first", entry.name);
    }
    for (const nn::NamedTensor& parameter : fake.named_parameters()) {
      if (!all(isfinite(parameter.tensor)).item<bool>()) {
        fail("quantize", "\"{}.{}\" holds a NaN or an infinity", entry.name, parameter.name);
      }
    }
  }
  replace_fakes(model);
}

void load_int8(Module& model, const StateDict& state) {
  const char* who = "load_quantized";
  int64_t formats = 0;
  for (const auto& [key, value] : state) {
    if (!key.ends_with(".int8_format")) continue;
    if (!value.defined() || value.numel() != 1 || value.item<double>() != Int8::current_format) {
      fail(who, "\"{}\" must be {}, the format that this version reads, got {}", key, Int8::current_format,
           to_string(value));
    }
    ++formats;
  }
  if (formats == 0) fail(who, "no key ends in \".int8_format\", so the state is not that of an int8 model");
  insert_where(who, model, 0, [&](const std::string& name) { return state.contains(name + ".int8_format"); });
  replace_fakes(model);
  for (const auto& [key, own] : model.state_dict()) {
    const auto given = state.find(key);
    if (given != state.end() && given->second.defined() && !is_floating(own.dtype()) &&
        given->second.dtype() != own.dtype()) {
      fail(who, "\"{}\" must be {}, got {}", key, own.dtype(), given->second.dtype());
    }
  }
  // Of the keys of one quantization, earlier files lack those that lead through a ZeroPad2d.
  StateDict target = model.state_dict();
  std::set<const Storage*> given;
  for (const auto& [key, own] : target) {
    if (state.contains(key)) given.insert(impl(own).storage.get());
  }
  std::erase_if(target, [&](const auto& entry) {
    return entry.first.ends_with("_quantization") && !state.contains(entry.first) &&
           given.contains(impl(entry.second).storage.get());
  });
  load_state(who, target, state, true);
  for (const nn::NamedModule& entry : model.named_modules()) {
    if (!entry.module->is<Int8>()) continue;
    const std::string layer = fmt::format("{}: layer \"{}\"", who, entry.name);
    entry.module->as<Int8>().check_values(layer);
    // Two keys name one tensor, so they must agree.
    const auto output = state.find(entry.name + ".output_quantization");
    if (output != state.end() &&
        output->second.to_vector<float>() !=
            entry.module->state_dict().at("output_quantization").to_vector<float>()) {
      fail(layer, "the output's quantization differs from that of the next layer's input");
    }
  }
}

}  // namespace spool::detail

namespace spool::nn {

void calibrate(const Module& model, const std::function<void()>& run) {
  using namespace detail;
  if (recording()) fail("calibrate", "cannot run inside a compiled step");
  if (!run) fail("calibrate", "got no function");
  const std::vector<NamedModule> fakes = fakes_in("calibrate", model);
  const NoGrad no_grad;
  SeenRanges ranges;
  {
    const ModeScope evaluation(model, false);
    const ScopedValue noting(seen_ranges, &ranges);
    const ScopedValue eagerly(context.replay_enabled, false);
    run();
  }
  if (ranges.empty()) fail("calibrate", "the model was given no samples");
  for (const NamedModule& entry : fakes) {
    const Tensor& range = entry.module->as<FakeInt8>().range;
    if (const auto seen = ranges.find(impl(range).storage.get()); seen != ranges.end()) {
      range.copy_(tensor<float>({seen->second.first, seen->second.second}, {2}).to(range.device()));
    }
  }
}

void calibrate(const Module& model, const Tensor& samples) {
  detail::require_defined("calibrate", samples);
  calibrate(model, [&] { model(samples); });
}

}  // namespace spool::nn
