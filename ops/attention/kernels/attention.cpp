// Tiles are kept turned, with one query in each lane. So no maximum or sum crosses lanes, keys and values
// need no turning, and products fill whole vectors however few features a head has.
#include "ops/attention/kernels/attention.hpp"

#include "ops/random/kernels/random.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/attention/kernels/attention.cpp"
#include <hwy/foreach_target.h>

#include "ops/elementwise/kernels/math-inl.hpp"
#include "ops/matmul/kernels/gemm_moves-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace spool::kernels::HWY_NAMESPACE {
namespace {

using Problem = AttentionProblem;
constexpr int64_t side = Problem::tile;
constexpr float barred = -std::numeric_limits<float>::infinity();

HWY_INLINE Vector at(const float* from) { return hn::Load(Floats(), from); }
HWY_INLINE void put(Vector v, float* to) { hn::Store(v, Floats(), to); }
HWY_INLINE Vector all(float value) { return hn::Set(Floats(), value); }

HWY_INLINE MatrixStrides strides_of(const Problem& p, Problem::Input input) {
  return {p.strides[input][p.heads.rank()], p.strides[input][p.heads.rank() + 1]};
}

/// Keys or values that several tiles of queries read are first gathered, a head at a time: at the usual
/// strides between heads, they would crowd into few sets of the caches.
struct HeadRows {
  HeadRows(const Problem& p, Problem::Input input)
      : columns(input == Problem::key ? p.features : p.value_features), strides(strides_of(p, input)) {
    if (p.queries <= side || (strides.row == columns && strides.column == 1)) return;
    gathered_floats = round_up(p.keys * columns, side);
    strides = {columns, 1};
  }
  const float* from(int64_t key) const { return first + key * strides.row; }

  int64_t columns;
  MatrixStrides strides;
  int64_t gathered_floats = 0;
  const float* first = nullptr;
};

/// The products of a tile of this size. Each is named for its result.
struct TileProducts {
  TileProducts() = default;
  TileProducts(const Problem& p, bool backward, int64_t query_count, int64_t key_count)
      : queries(query_count), keys(key_count) {
    const int64_t width = round_up(queries, lanes);
    const MatrixStrides key = HeadRows(p, Problem::key).strides, value = HeadRows(p, Problem::value).strides;
    const MatrixStrides tile{side, 1};
    const auto plan = [&](const GemmShape& shape) {
      const Gemm gemm(shape);
      scratch_bytes = std::max(scratch_bytes, gemm.scratch_bytes);
      return gemm;
    };
    scores = plan({keys, width, p.features, key, tile, side});
    if (!backward) {
      output = plan({p.value_features, width, keys, {value.column, value.row}, tile, side});
      return;
    }
    weight_grads = plan({keys, width, p.value_features, value, tile, side});
    query_grads = plan({p.features, width, keys, {key.column, key.row}, tile, side});
    key_grads = plan({keys, p.features, queries, tile, {p.features, 1}, p.features});
    value_grads = plan({keys, p.value_features, queries, tile, {p.value_features, 1}, p.value_features});
  }

  int64_t queries = 0;
  int64_t keys = 0;
  int64_t scratch_bytes = 0;
  Gemm scores, output, weight_grads, query_grads, key_grads, value_grads;
};

/// What the terms of a mask do to their scores.
struct MaskEffect {
  bool admits = true;
  bool changes = false;
};

// Floats as they are, and a boolean mask as what it adds to the scores.
HWY_INLINE float float_of(float x) { return x; }
HWY_INLINE float float_of(uint8_t admitted) { return admitted != 0 ? 0 : barred; }
HWY_INLINE Vector floats_at(const float* from) { return hn::LoadU(Floats(), from); }
HWY_INLINE Vector floats_at(const uint8_t* from) {
  const hn::RebindToSigned<Floats> d;
  const auto admitted = hn::PromoteTo(d, hn::LoadU(hn::Rebind<uint8_t, Floats>(), from));
  return hn::IfThenElseZero(hn::RebindMask(Floats(), admitted == hn::Zero(d)), all(barred));
}

template <class T>
HWY_INLINE void read_row(const T* from, int64_t step, int64_t count, float* to) {
  int64_t i = 0;
  for (; step == 1 && i + lanes <= count; i += lanes) hn::StoreU(floats_at(from + i), Floats(), to + i);
  for (; i < count; ++i) to[i] = float_of(from[i * step]);
}

/// Takes one tile of queries at a time past the keys.
class TileWalk {
 public:
  /// Of the buffers, in the order of the members.
  static int64_t buffer_floats(const Problem& p) {
    return (4 * side + 3 + 5 * widest(p)) * side + HeadRows(p, Problem::key).gathered_floats +
           HeadRows(p, Problem::value).gathered_floats;
  }

  TileWalk(const Problem& p, void* const* inputs, void* scratch, bool backward)
      : p_(p), inputs_(inputs), backward_(backward), scores_(static_cast<float*>(scratch)) {
    if (drops()) {
      const auto* key = static_cast<const uint64_t*>(inputs[Problem::random_key]);
      stream_ = random_.threefry(key[0], key[1]);
    }
  }

  void forward(int64_t head, int64_t first_query, float* output, float* statistics) {
    start(head, first_query);
    std::fill_n(sums_, p_.value_features * side, 0.0F);
    // From the lowest finite number, exp(-inf - maximum) is 0, not NaN.
    std::fill_n(maxima_, side, std::numeric_limits<float>::lowest());
    std::fill_n(totals_, side, 0.0F);
    for (first_key_ = 0; first_key_ < key_end(); first_key_ += side) {
      if (!score()) continue;
      for (int64_t lane = 0; lane < queries_; lane += lanes) weigh(lane);
      if (drops()) {
        draw_factors();
        each_vector(keys_,
                    [&](int64_t i, int64_t) HWY_ATTR { put(at(scores_ + i) * at(terms_ + i), scores_ + i); });
      }
      add_product(products_.output, value_rows_.from(first_key_), scores_, sums_);
    }
    // A total is at least 1, but for that of a query that sees no key.
    each_vector(1, [&](int64_t i, int64_t) HWY_ATTR { put(at_least(at(totals_ + i), all(1)), totals_ + i); });
    divide_by_totals(sums_);
    turn_out(sums_, p_.value_features, output + first_row() * p_.value_features);
    turn_out(maxima_, 2, statistics + first_row() * 2);
  }

  /// Sets these queries' gradients, and adds to those of the head's keys and values.
  void backward(int64_t head, int64_t first_query, float* query_grads, float* key_grads, float* value_grads) {
    start(head, first_query);
    turn_in(Problem::statistics, 2, maxima_);
    turn_in(Problem::grad, p_.value_features, grads_);
    divide_by_totals(grads_);  // which spares dividing each weight
    turn_in(Problem::output, p_.value_features, sums_);
    std::fill_n(means_, side, 0.0F);
    each_vector(p_.value_features, [&](int64_t i, int64_t lane) HWY_ATTR {
      put(hn::MulAdd(at(grads_ + i), at(sums_ + i), at(means_ + lane)), means_ + lane);
    });
    turn_out(turned_queries_, p_.features, query_rows_);
    turn_out(grads_, p_.value_features, grad_rows_);
    std::fill_n(sums_, p_.features * side, 0.0F);
    for (first_key_ = 0; first_key_ < key_end(); first_key_ += side) {
      if (!score()) continue;
      products_.weight_grads.run({value_rows_.from(first_key_), grads_, score_grads_}, gemm_scratch_);
      if (drops()) draw_factors();
      for (int64_t lane = 0; lane < queries_; lane += lanes)
        drops() ? differentiate<true>(lane) : differentiate<false>(lane);
      add_product(products_.value_grads, scores_, grad_rows_, value_grads + first_key_ * p_.value_features);
      add_product(products_.key_grads, score_grads_, query_rows_, key_grads + first_key_ * p_.features);
      add_product(products_.query_grads, key_rows_.from(first_key_), score_grads_, sums_, p_.scale);
    }
    turn_out(sums_, p_.features, query_grads + first_row() * p_.features);
  }

 private:
  static int64_t widest(const Problem& p) { return std::max(p.features, p.value_features); }
  bool drops() const { return inputs_[Problem::random_key] != nullptr; }
  int64_t first_row() const { return head_ * p_.queries + first_query_; }
  int64_t key_end() const { return p_.causal ? std::min(p_.keys, first_query_ + queries_) : p_.keys; }

  template <class T = float>
  const T* rows_of(Problem::Input input, int64_t first) const {
    return static_cast<const T*>(inputs_[input]) + offsets_[input] + first * strides_of(p_, input).row;
  }

  /// Calls `visit(offset, lane)` for the vectors in use of a turned buffer.
  template <class Visit>
  HWY_INLINE void each_vector(int64_t rows, const Visit& visit) const {
    for (int64_t row = 0, queries = queries_; row < rows; ++row) {
      for (int64_t lane = 0; lane < queries; lane += lanes) visit(row * side + lane, lane);
    }
  }

  void turn_in(Problem::Input input, int64_t columns, float* to) const {
    const MatrixStrides strides = strides_of(p_, input);
    pack_panels<side>(rows_of(input, first_query_), {strides.column, strides.row}, columns, queries_, to);
  }
  void turn_out(const float* from, int64_t columns, float* to) const {
    finish_transposed_block(from, side, {.c = to, .c_row = columns}, {0, 0, columns, queries_});
  }
  void add_product(const Gemm& gemm, const float* a, const float* b, float* sums, float scale = 1) const {
    gemm.run({a, b, sums, sums, scale}, gemm_scratch_);
  }
  void divide_by_totals(float* turned) const {
    for (int64_t lane = 0; lane < queries_; lane += lanes)
      scale_lanes(turned + lane, p_.value_features, all(1) / at(totals_ + lane));
  }
  static HWY_INLINE void scale_lanes(float* turned, int64_t rows, Vector factor) {
    for (int64_t i = 0; i < rows * side; i += side) put(at(turned + i) * factor, turned + i);
  }

  void find(HeadRows& rows, Problem::Input input, float* buffer) const {
    const MatrixStrides strides = strides_of(p_, input);
    const float* from = rows_of(input, 0);
    rows.first = rows.gathered_floats > 0 ? buffer : from;
    for (int64_t key = 0; rows.gathered_floats > 0 && key < p_.keys; ++key)
      read_row(from + key * strides.row, strides.column, rows.columns, buffer + key * rows.columns);
  }

  void start(int64_t head, int64_t first_query) {
    if (head != head_) {
      head_ = head;
      std::fill_n(offsets_, Problem::input_count, 0);
      for (int64_t dim = p_.heads.rank() - 1; dim >= 0; head /= p_.heads[dim--]) {
        for (int i = 0; i < Problem::input_count; ++i)
          offsets_[i] += head % p_.heads[dim] * p_.strides[i][dim];
      }
      find(key_rows_, Problem::key, gathered_);
      find(value_rows_, Problem::value, gathered_ + key_rows_.gathered_floats);
    }
    first_query_ = first_query;
    queries_ = std::min(side, p_.queries - first_query);
    turn_in(Problem::query, p_.features, turned_queries_);
    for (int64_t lane = 0; lane < queries_; lane += lanes)
      scale_lanes(turned_queries_ + lane, p_.features, all(p_.scale));
  }

  /// Into `unturned_`, as terms of the scores. Queries that share their row of the mask read it once.
  template <class T>
  MaskEffect read_mask() const {
    const MatrixStrides strides = strides_of(p_, Problem::mask);
    const int64_t keys = keys_, step = strides.column;
    const T* from = rows_of<T>(Problem::mask, first_query_) + first_key_ * step;
    auto admits = hn::FirstN(Floats(), 0), changes = admits;
    for (int64_t row = 0, rows = strides.row == 0 ? 1 : queries_; row < rows; ++row) {
      float* to = unturned_ + row * side;
      read_row(from + row * strides.row, step, keys, to);
      std::fill(to + keys, to + round_up(keys, lanes), to[0]);
      for (int64_t i = 0; i < keys; i += lanes) {
        admits = hn::Or(admits, hn::Not(at(to + i) == all(barred)));
        changes = hn::Or(changes, hn::Not(at(to + i) == all(0)));
      }
    }
    return {!hn::AllFalse(Floats(), admits), !hn::AllFalse(Floats(), changes)};
  }

  /// Computes the tile's masked scores, unless the mask bars them all.
  bool score() {
    keys_ = std::min(side, p_.keys - first_key_);
    MaskEffect effect;
    if (inputs_[Problem::mask] != nullptr)
      effect = p_.boolean_mask ? read_mask<uint8_t>() : read_mask<float>();
    if (!effect.admits) return false;
    if (products_.queries != queries_ || products_.keys != keys_)
      products_ = {p_, backward_, queries_, keys_};
    float* const scores = scores_;
    products_.scores.run({key_rows_.from(first_key_), turned_queries_, scores}, gemm_scratch_);
    if (effect.changes) {
      pack_panels<side>(unturned_, {1, strides_of(p_, Problem::mask).row == 0 ? 0 : side}, keys_, queries_,
                        terms_);
      each_vector(keys_, [scores, terms = terms_](int64_t i, int64_t)
                             HWY_ATTR { put(at(scores + i) + at(terms + i), scores + i); });
    }
    if (p_.causal && first_key_ == first_query_) {
      for (int64_t lane = 0; lane < queries_; lane += lanes) {
        for (int64_t key = lane + 1, keys = keys_; key < keys; ++key) {
          const auto earlier = hn::FirstN(Floats(), static_cast<size_t>(std::min(key - lane, lanes)));
          put(hn::IfThenElse(earlier, all(barred), at(scores + key * side + lane)),
              scores + key * side + lane);
        }
      }
    }
    return true;
  }

  /// Into `terms_`, what dropout_op would multiply this tile of the whole weights by.
  void draw_factors() const {
    constexpr int64_t run = 2 * RandomKernels::block_run;
    uint32_t words[side + 2 * run] = {};
    float ones[side];
    std::fill_n(ones, side, 1.0F);
    for (int64_t row = 0; row < queries_; ++row) {
      const int64_t first = (first_row() + row) * p_.keys + first_key_, skipped = first % run;
      random_.blocks(stream_, (first - skipped) / 2, divide_up(skipped + keys_, 2), words);
      random_.dropout(words + skipped, keys_, ones, p_.dropout_threshold, p_.dropout_scale,
                      unturned_ + row * side);
    }
    pack_panels<side>(unturned_, {1, side}, keys_, queries_, terms_);
  }

  /// Turns a vector of queries' scores into weights, and restates their sums so far for the new maximum.
  void weigh(int64_t lane) const {
    float* const scores = scores_ + lane;
    const int64_t end = keys_ * side;
    const Vector earlier = at(maxima_ + lane);
    Vector a = earlier, b = a, c = a, d = a;  // chains that take turns, so that none waits for the last
#pragma GCC unroll 4
    for (int64_t i = 0; i < end; i += side) {
      const Vector next = hn::Max(a, at(scores + i));  // a NaN that is lost here comes back through the total
      a = b, b = c, c = d, d = next;
    }
    const Vector largest = hn::Max(hn::Max(a, b), hn::Max(c, d));
    Vector total = all(0);
#pragma GCC unroll 2
    for (int64_t i = 0; i < end; i += side) {
      const Vector weight = exp_nonpositive(Floats(), at(scores + i) - largest);
      put(weight, scores + i);
      total += weight;
    }
    const Vector fading = exp_nonpositive(Floats(), earlier - largest);
    put(largest, maxima_ + lane);
    put(hn::MulAdd(at(totals_ + lane), fading, total), totals_ + lane);
    if (first_key_ > 0) scale_lanes(sums_ + lane, p_.value_features, fading);
  }

  /// Turns a vector of queries' scores into weights, and the weights' gradients into those of the scores.
  template <bool dropping>
  void differentiate(int64_t lane) const {
    float *const scores = scores_, *const grads = score_grads_;
    const float* const factors = terms_;
    const Vector largest = at(maxima_ + lane), mean = at(means_ + lane);
    const int64_t end = keys_ * side;
#pragma GCC unroll 2
    for (int64_t i = lane; i < end; i += side) {
      const Vector weight = exp_nonpositive(Floats(), at(scores + i) - largest);
      put(dropping ? weight * at(factors + i) : weight, scores + i);
      put(weight * ((dropping ? at(grads + i) * at(factors + i) : at(grads + i)) - mean), grads + i);
    }
  }

  const Problem& p_;
  void* const* inputs_;
  bool backward_;
  const RandomKernels& random_ = random_kernels();
  uint64_t stream_ = 0;

  // The tile at hand.
  int64_t head_ = -1;
  HeadRows key_rows_{p_, Problem::key};
  HeadRows value_rows_{p_, Problem::value};
  int64_t offsets_[Problem::input_count] = {};
  int64_t first_query_ = 0;
  int64_t queries_ = 0;
  int64_t first_key_ = 0;
  int64_t keys_ = 0;
  TileProducts products_;

  // A row for each key; the last has one for each query.
  float* scores_;
  float* score_grads_ = scores_ + side * side;
  float* terms_ = score_grads_ + side * side;
  float* unturned_ = terms_ + side * side;
  // One row each. The first two are the statistics.
  float* maxima_ = unturned_ + side * side;
  float* totals_ = maxima_ + side;
  float* means_ = totals_ + side;  ///< Of the weights' gradients, by those weights.
  // A row for each feature; the last two are the first two again, with one for each query.
  float* turned_queries_ = means_ + side;
  float* grads_ = turned_queries_ + widest(p_) * side;
  float* sums_ = grads_ + widest(p_) * side;
  float* query_rows_ = sums_ + widest(p_) * side;
  float* grad_rows_ = query_rows_ + widest(p_) * side;
  float* gathered_ = grad_rows_ + widest(p_) * side;
  float* gemm_scratch_ = scores_ + buffer_floats(p_);
};

template <bool backward>
int64_t attention_scratch(const Problem& p) {
  int64_t most = 0;
  for (const int64_t queries : {p.queries < side ? 0 : side, p.queries % side}) {
    for (const int64_t keys : {p.keys < side ? 0 : side, p.keys % side}) {
      if (queries > 0 && keys > 0)
        most = std::max(most, TileProducts(p, backward, queries, keys).scratch_bytes);
    }
  }
  return 4 * TileWalk::buffer_floats(p) + most;
}

void attend_tiles(const Problem& p, void* const* inputs, void* const* results, void* scratch, int64_t begin,
                  int64_t end) {
  TileWalk walk(p, inputs, scratch, false);
  const int64_t tiles = divide_up(p.queries, side);
  for (int64_t task = begin; task < end; ++task) {
    // From both ends in turn, so that a causal head is shared evenly.
    const int64_t turn = task % tiles, tile = turn % 2 == 0 ? turn / 2 : tiles - 1 - turn / 2;
    walk.forward(task / tiles, tile * side, static_cast<float*>(results[0]), static_cast<float*>(results[1]));
  }
}

void differentiate_heads(const Problem& p, void* const* inputs, void* const* results, void* scratch,
                         int64_t begin, int64_t end) {
  TileWalk walk(p, inputs, scratch, true);
  for (int64_t head = begin; head < end; ++head) {
    float* key_grads = static_cast<float*>(results[1]) + head * p.keys * p.features;
    float* value_grads = static_cast<float*>(results[2]) + head * p.keys * p.value_features;
    std::fill_n(key_grads, p.keys * p.features, 0.0F);
    std::fill_n(value_grads, p.keys * p.value_features, 0.0F);
    for (int64_t first = 0; first < p.queries; first += side)
      walk.backward(head, first, static_cast<float*>(results[0]), key_grads, value_grads);
  }
}

}  // namespace

const AttentionKernels& attention_table() {
  static constexpr AttentionKernels table{{attention_scratch<false>, attend_tiles},
                                          {attention_scratch<true>, differentiate_heads}};
  return table;
}

}  // namespace spool::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spool::kernels {
HWY_EXPORT(attention_table);
const AttentionKernels& attention_kernels() { return HWY_DYNAMIC_DISPATCH(attention_table)(); }
}  // namespace spool::kernels
#endif
