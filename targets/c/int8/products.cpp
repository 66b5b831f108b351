// The int8 products: which kernel of kernels/int8_conv.c a layer takes, and its constants in that one's form.
#include <algorithm>
#include <cmath>

#include "ops/internal/int8.hpp"
#include "targets/c/int8/int8.hpp"

namespace spool::detail::c {
namespace {

/// Any of the four ops as a convolution. A linear layer's rows are its pixels.
struct Int8Geometry {
  explicit Int8Geometry(const Instruction& instruction) : filters(instruction.inputs[2].type.shape[0]) {
    const Operand &x = instruction.inputs[0].type, &y = instruction.results[0].type;
    if (instruction.op == &int8_linear_op || instruction.op == &fixed_linear_op) {
      const Size2d rows{1, y.numel / filters};
      conv = {1, 0, 1, 1, rows, 1, rows};
      image = {1, x.shape.back(), 1, rows.width};
      in = {0, 1, image[1]};
      out = {0, 1, filters};
    } else {
      conv = instruction.op == &fixed_conv_op ? instruction.attrs.as<ConvAttrs>()
                                              : instruction.attrs.as<Int8Attrs>().conv;
      image = x.shape;
      in = Int8Steps::of(x);
      out = Int8Steps::of(y);
    }
    taps = conv.window.height * conv.window.width;
    depth = image[1] / conv.groups * taps;
    is_depthwise = conv.groups == image[1] && conv.groups == filters && filters >= 4;
    gathers = is_depthwise || taps > 1 || conv.stride != 1 || conv.padding != 0 ||
              conv.result != conv.image || in.channel != 1;
    // A tile is faster, but not worth more RAM than the layer's own input and result take.
    tiles = !is_depthwise && conv.result.height * conv.result.width >= 4 &&
            9 * depth <= std::max<int64_t>(1024, x.numel + y.span_bytes());
  }

  /// A patch and an aligned tile, whose four rows are widened for SMLAD, or rounded up to Helium's vectors.
  int64_t scratch_bytes() const {
    if (is_depthwise) return taps * filters;
    return (gathers ? depth : 0) + (tiles ? 7 + (depth + 7) / 8 * 64 : 0);
  }
  std::string fields() const {
    return fmt::format(".conv = {{{}}}, .in = {}, .out = {}", conv_fields(conv, image, filters), in.text(),
                       out.text());
  }

  int64_t filters, taps, depth;
  ConvAttrs conv{1, 0, 1, 1, 1, 1, 1};
  Shape image;
  Int8Steps in{}, out{};
  bool is_depthwise, gathers, tiles;
};

/// What follows a sum, with all that is known at export multiplied out.
struct Int8Epilogue {
  int64_t zero_point;   ///< Of the input.
  const int32_t* bias;  ///< Null unless it is part of the sums.
  Argument factors;
  std::string fields;
};

bool is_int8_code(double value) { return value >= -128 && value <= 127 && value == std::trunc(value); }

std::string code_fields(bool leaky, int64_t zero_point, int64_t low, int64_t high) {
  return fmt::format(".leaky = {:d}, .out_zero_point = {}, .low = {}, .high = {}", leaky, zero_point, low,
                     high);
}

std::optional<Int8Epilogue> integer_epilogue(Emitter& emitter, const Instruction& instruction,
                                             int64_t filters) {
  const auto* settings = emitter.frozen<int32_t>(instruction.inputs[1]);
  if (!std::all_of(settings, settings + 4, is_int8_code) || settings[2] > settings[3]) return std::nullopt;
  const auto* negative = emitter.frozen<int32_t>(input(instruction, 5));
  const auto* positive = emitter.frozen<int32_t>(instruction.inputs[3]);
  std::vector<int32_t> factors(positive, positive + filters);
  if (negative != nullptr) factors.insert(factors.end(), negative, negative + filters);
  return Int8Epilogue{
      settings[0], emitter.frozen<int32_t>(instruction.inputs[4]),
      negative != nullptr ? emitter.table(DType::i32, factors) : emitter.reads(instruction.inputs[3]),
      code_fields(negative != nullptr, settings[1], settings[2], settings[3])};
}

std::optional<Int8Epilogue> float_epilogue(Emitter& emitter, const Instruction& instruction,
                                           int64_t filters) {
  const std::optional<Quantization> in = frozen_quantization(emitter, instruction.inputs[1]);
  const std::optional<Quantization> out = frozen_quantization(emitter, input(instruction, 6));
  if (!in || input(instruction, 6).present() != out.has_value()) return std::nullopt;
  const auto* scales = emitter.frozen<float>(instruction.inputs[3]);
  const auto* bias = emitter.frozen<float>(input(instruction, 4));
  const auto* slopes = emitter.frozen<float>(input(instruction, 5));
  std::vector<float> factors(static_cast<size_t>(filters * (slopes != nullptr ? 3 : 2)));
  float* const rows = factors.data();
  for (int64_t filter = 0; filter < filters; ++filter) {
    rows[filter] = static_cast<float>(in->scale) * scales[filter];
    if (bias != nullptr) rows[filters + filter] = bias[filter];
    if (slopes != nullptr)
      rows[2 * filters + filter] = slopes[instruction.inputs[5].type.numel > 1 ? filter : 0];
  }
  // Below this no NaN can arise. Codes then rise with the value, so the two clamps can be one.
  if (!std::ranges::all_of(factors, [](float factor) { return std::abs(factor) < 0x1p90F; }))
    return std::nullopt;
  factors.push_back(out ? static_cast<float>(out->scale) : 1);
  const auto& attrs = instruction.attrs.as<Int8Attrs>();
  Int8Epilogue epilogue{in->zero_point, nullptr, emitter.table(DType::f32, factors), ""};
  if (out) {
    const auto code_of = [q = *out, scale = factors.back()](double bound) {
      const double code = double{std::nearbyint(static_cast<float>(bound) / scale)} + double(q.zero_point);
      return static_cast<int64_t>(std::clamp(code, double(q.min), double(q.max)));
    };
    epilogue.fields =
        code_fields(slopes != nullptr, out->zero_point, code_of(attrs.low), code_of(attrs.high));
  } else {
    epilogue.fields =
        fmt::format(".leaky = {:d}, .gives_reals = 1, .real_low = {}, .real_high = {}", slopes != nullptr,
                    literal(attrs.low, DType::f32), literal(attrs.high, DType::f32));
  }
  return epilogue;
}

/// The kernels multiply the codes as they are, so each sum starts from what the zero point takes off it.
std::vector<int32_t> starts_of_sums(const Int8Geometry& layer, const int8_t* weight,
                                    const Int8Epilogue& epilogue) {
  std::vector<int32_t> starts;
  starts.reserve(static_cast<size_t>(layer.filters));
  for (int64_t filter = 0; filter < layer.filters; ++filter) {
    int64_t start = epilogue.bias != nullptr ? epilogue.bias[filter] : 0;
    for (int64_t k = 0; k < layer.depth; ++k) start -= epilogue.zero_point * weight[filter * layer.depth + k];
    starts.push_back(static_cast<int32_t>(start));
  }
  return starts;
}

/// In the order of the patches. Where that is the stored order, the tensor itself serves.
Argument arranged_int8_weight(Emitter& emitter, const Int8Geometry& layer, const Value& stored) {
  const auto* weight = emitter.frozen<int8_t>(stored);
  const int64_t channels = layer.depth / layer.taps;
  if (!layer.is_depthwise && (layer.taps == 1 || channels == 1)) return emitter.reads(stored);
  // Both orders are blocks of [lanes, taps] turned to [taps, lanes]. The last four channels overlap.
  const int64_t lanes = layer.is_depthwise ? 4 : channels, rows = layer.filters * channels;
  std::vector<int8_t> arranged;
  arranged.reserve(static_cast<size_t>((rows + 3) * layer.taps));
  for (int64_t next = 0; next < rows; next += lanes) {
    const int8_t* block = weight + std::min(next, rows - lanes) * layer.taps;
    for (int64_t i = 0; i < layer.taps * lanes; ++i)
      arranged.push_back(block[i % lanes * layer.taps + i / lanes]);
  }
  return emitter.table(DType::i8, arranged);
}

void emit_plain_int8_product(Emitter& emitter, const Instruction& instruction, const Int8Geometry& layer) {
  const DType dtype = instruction.inputs[1].type.dtype;
  std::string fields = layer.fields();
  if (dtype == DType::f32) {
    const auto& attrs = instruction.attrs.as<Int8Attrs>();
    fields += fmt::format(", .slope_step = {:d}, .low = {}, .high = {}", input(instruction, 5).type.numel > 1,
                          literal(attrs.low, dtype), literal(attrs.high, dtype));
  }
  std::vector<std::string> operands{emitter.pointer(instruction.inputs[1])};
  for (size_t i = 3; i <= 6; ++i) operands.push_back(emitter.pointer(input(instruction, i)));
  emitter.declare(fmt::format("const {}* const operands[] = {{{}}}", type_of(dtype), listed(operands)));
  emitter.call(typed("plain_int8_conv", dtype), emitter.constant("int8_layer", "layer", fields),
               instruction.inputs[0], instruction.inputs[2], "operands", instruction.results[0]);
}

}  // namespace

std::optional<Quantization> frozen_quantization(const Emitter& emitter, const Value& operand) {
  const auto* q = emitter.frozen<float>(operand);
  if (q == nullptr || !std::isnormal(q[0]) || q[0] < 0 || !std::all_of(q + 1, q + 4, is_int8_code) ||
      q[2] > q[3]) {
    return std::nullopt;
  }
  return Quantization{q[0], static_cast<int64_t>(q[1]), static_cast<int64_t>(q[2]),
                      static_cast<int64_t>(q[3])};
}

bool is_int8_product(const Instruction& instruction) {
  const Op* op = instruction.op;
  return op == &int8_linear_op || op == &int8_conv_op || op == &fixed_linear_op || op == &fixed_conv_op;
}

void emit_int8_product(Emitter& emitter, const Instruction& instruction) {
  const Int8Geometry layer(instruction);
  const Value &x = instruction.inputs[0], &weight = instruction.inputs[2];
  const DType dtype = instruction.inputs[1].type.dtype;
  const bool is_known =
      std::all_of(instruction.inputs.begin() + 1, instruction.inputs.end(), [&](const Value& operand) {
        return !operand.present() || emitter.frozen<std::byte>(operand) != nullptr;
      });
  const auto epilogue_of = dtype == DType::f32 ? float_epilogue : integer_epilogue;
  const std::optional<Int8Epilogue> epilogue =
      is_known && x.type.numel > 0 ? epilogue_of(emitter, instruction, layer.filters) : std::nullopt;
  if (!epilogue) return emit_plain_int8_product(emitter, instruction, layer);
  const std::string fields =
      fmt::format("{}, .gathers = {:d}, .tiles = {:d}, .zero_point = {}, {}", layer.fields(), layer.gathers,
                  layer.tiles, layer.gathers ? epilogue->zero_point : 0, epilogue->fields);
  const std::vector<int32_t> starts = starts_of_sums(layer, emitter.frozen<int8_t>(weight), *epilogue);
  emitter.line(emitter.specialized(typed(layer.is_depthwise ? "int8_depthwise" : "int8_conv", dtype),
                                   "int8_shape", fields,
                                   {emitter.reads(x), arranged_int8_weight(emitter, layer, weight),
                                    emitter.table(DType::i32, starts), epilogue->factors,
                                    emitter.scratch(instruction), emitter.writes(instruction.results[0])}) +
               ";");
}

int64_t int8_scratch_bytes(const Instruction& instruction) {
  if (!is_int8_product(instruction) || !has_work(instruction)) return 0;
  return Int8Geometry(instruction).scratch_bytes();
}

}  // namespace spool::detail::c
