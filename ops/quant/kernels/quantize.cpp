#include "ops/quant/kernels/quantize.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/quant/kernels/quantize.cpp"
#include <hwy/foreach_target.h>

#include "ops/elementwise/kernels/blocks-inl.hpp"
#include "ops/quant/kernels/quantize-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace spool::kernels::HWY_NAMESPACE {
namespace {

using Floats = ElementTag<float>;
using Integers = hn::RebindToSigned<Floats>;
using Codes = hn::Rebind<int8_t, Floats>;
constexpr int64_t lanes = lanes_of<Floats>;

void quantize(void* out, const void* const* in, int64_t count, const double* parameters) {
  const Floats d;
  const Coder<Floats> code_of(parameters);
  const auto* x = static_cast<const float*>(in[0]);
  auto* codes = static_cast<int8_t*>(out);
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes) hn::StoreU(code_of(hn::LoadU(d, x + i)), Codes(), codes + i);
  if (i < count) store_first(code_of(load_first(d, x + i, count - i)), Codes(), codes + i, count - i);
}

void dequantize(void* out, const void* const* in, int64_t count, const double* parameters) {
  const Floats d;
  const auto scale = static_cast<float>(parameters[0]);
  const auto zero_point = static_cast<float>(parameters[1]);
  const auto* codes = static_cast<const int8_t*>(in[0]);
  auto* x = static_cast<float*>(out);
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes) {
    const auto code = hn::ConvertTo(d, hn::PromoteTo(Integers(), hn::LoadU(Codes(), codes + i)));
    hn::StoreU((code - hn::Set(d, zero_point)) * hn::Set(d, scale), d, x + i);
  }
  for (; i < count; ++i) x[i] = (static_cast<float>(codes[i]) - zero_point) * scale;
}

using Bytes = hn::ScalableTag<int8_t>;

/// Looks the codes up in `Size` entries, which start at a multiple of `Size`. A byte shuffle reaches 16 of
/// them by the low bits; each higher bit chooses between two halves.
template <int Size>
HWY_INLINE hn::Vec<Bytes> look_up(const int8_t* entries, hn::Vec<Bytes> codes) {
  const Bytes d;
  if constexpr (Size == 16) {
    return hn::TableLookupBytes(hn::LoadDup128(d, entries), hn::And(codes, hn::Set(d, 15)));
  } else {
    // The table starts at -128, so it is the negative codes that take its lower half.
    const auto upper = Size == 256 ? codes > hn::Set(d, -1) : hn::TestBit(codes, hn::Set(d, Size / 2 % 128));
    return hn::IfThenElse(upper, look_up<Size / 2>(entries + Size / 2, codes),
                          look_up<Size / 2>(entries, codes));
  }
}

void map_codes(const int8_t* codes, const int8_t* table, int64_t count, int8_t* out) {
  int64_t i = 0;
  if constexpr (!is_portable) {
    const Bytes d;
    alignas(16) int8_t entries[256];
    std::memcpy(entries, table, sizeof(entries));
    for (; i + lanes_of<Bytes> <= count; i += lanes_of<Bytes>) {
      hn::StoreU(look_up<256>(entries, hn::LoadU(d, codes + i)), d, out + i);
    }
  }
  for (; i < count; ++i) out[i] = table[codes[i] + 128];
}

}  // namespace

const QuantizeKernels& quantize_table() {
  static constexpr QuantizeKernels table{quantize, dequantize, map_codes};
  return table;
}

}  // namespace spool::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spool::kernels {
HWY_EXPORT(quantize_table);
const QuantizeKernels& quantize_kernels() { return HWY_DYNAMIC_DISPATCH(quantize_table)(); }
}  // namespace spool::kernels
#endif
