// The op table under compile(): each row alone, and rows joined into random graphs.
#include <spool/spool.hpp>

#include <algorithm>
#include <cmath>

#include "tests/support/expect.hpp"
#include "tests/support/plans.hpp"
#include "tests/support/sequence.hpp"
#include "tests/support/system_calls.hpp"
#include "tests/table/driver.hpp"

namespace spool::test {
namespace {

void check_replay_allocates_nothing(const Row& row, const Tensors& inputs) {
  // The results go to tensors that outlive the step, or the passes would leave nothing to run.
  const Tensors expected = result_and_gradients(row, inputs);
  for (const bool optimize : {false, true}) {
    INFO("optimize ", optimize);
    Tensors kept;
    for (const Tensor& result : expected) kept.push_back(zeros_like(result));
    const auto step = compile(
        [&] {
          const Tensors results = result_and_gradients(row, inputs);
          for (size_t i = 0; i < kept.size(); ++i) kept[i].copy_(results[i].detach());
        },
        {.optimize = optimize});
    step();
    for (Tensor& result : kept) result.fill_(0);
    const auto allocations = system_calls_of([&] { step(); }).allocations;
    CHECK((allocations == 0 || row.allocates));
    check_all_close(kept, expected, 1e-5);
  }
}

TEST_CASE("compiled table: a replay on new values gives the eager result and gradients") {
  for_each_case([](const Row& row, const Case& inputs) {
    for (const DType dtype : {DType::f32, DType::f64, DType::bf16}) {
      if (dtype != DType::f32 && !row.all_floats) continue;
      INFO(std::string(name_of(dtype)));
      const Tensors held = draw_leaves(row, inputs, dtype);
      const auto step = compile([&] { return result_and_gradients(row, held); });
      if (!row.recordable) {
        CHECK(refuses([&] { step(); }, {"step"}));
        continue;
      }
      step.prepare();
      const Tensors fresh = draw_leaves(row, inputs, dtype, 2);
      for (size_t i = 0; i < held.size(); ++i) held[i].detach().copy_(fresh[i].detach());
      check_all_close(step(), result_and_gradients(row, fresh), dtype == DType::bf16 ? 3e-2 : 1e-5);
      CHECK(keeps_values_apart(step));
      // Any warning is the one that the step above has printed.
      if (dtype == DType::f32) warnings_of([&] { check_replay_allocates_nothing(row, held); });
    }
  });
}

bool is_tame(const Tensor& result) {
  return result.numel() > 0 && result.numel() < 2000 && result.dtype() == DType::f32 &&
         std::ranges::all_of(result.to_vector<float>(), [](float value) { return std::abs(value) < 50; });
}

/// Rows of the table that feed each other, with weights, a state that the step overwrites, and an optimizer.
class RandomGraph {
 public:
  static constexpr size_t wanted_links = 9;

  explicit RandomGraph(uint64_t seed) : sequence_(seed) {
    Tensors values{first_input()};
    for (int tries = 0; links_.size() < wanted_links && tries < 200; ++tries) try_to_grow(values);
  }

  static Tensor first_input(uint64_t seed = 1) { return draw({reals({5, 7})}, DType::f32, seed)[0]; }

  size_t links() const { return links_.size(); }
  /// How many inputs are an earlier value as it is. Only across those can two rows be fused.
  uint64_t direct_feeds() const {
    uint64_t count = 0;
    for (const Link& link : links_)
      count += std::ranges::count_if(link.feeds, [](const Feed& feed) { return !feed.own.defined(); });
    return count;
  }

  std::string describe() const {
    std::string names;
    for (const Link& link : links_) names += link.row->name + "; ";
    return names;
  }

  /// The results of each step, and then the weights.
  Tensors train(const std::optional<CompileOptions>& options, bool with_adam) const {
    manual_seed(3);
    std::vector<Link> links = links_;
    Tensors weights{ones({}).requires_grad_()};
    for (Link& link : links) {
      for (Feed& feed : link.feeds) {
        if (feed.own.defined() && feed.own.requires_grad())
          weights.push_back(feed.own = feed.own.detach().clone().requires_grad_());
      }
    }
    optim::Optimizer optimizer = with_adam ? optim::Optimizer(optim::Adam(weights, {.eps = 1e-2}))
                                           : optim::SGD(weights, {.lr = 1e-3, .momentum = 0.5});
    const Tensor state = zeros({5, 7});
    const auto eager = [&](const Tensor& x) {
      optimizer.zero_grad();
      Tensors values{x * weights[0] + state};
      lerp_(state, x, 0.25);
      for (const Link& link : links) values.push_back(link.run(values));
      Tensor loss = mean(sin(values.back()));
      for (size_t i = 0; i < values.size(); i += 3) loss = loss + mean(sin(values[i]));
      loss.backward();
      optimizer.step();
      return Tensors{loss.detach().clone(), values[values.size() / 2].detach().clone()};
    };
    const auto step = compile(eager, options.value_or(CompileOptions{}));
    Tensors seen;
    for (uint64_t round = 1; round <= 3; ++round) {
      for (const Tensor& result : options ? step(first_input(round)) : eager(first_input(round)))
        seen.push_back(result);
    }
    for (const Tensor& weight : weights) seen.push_back(weight.detach().clone());
    if (options) {
      CHECK(keeps_values_apart(step));
      const Tensors inputs{first_input()};
      const Tensors outputs{zeros_like(seen[0]), zeros_like(seen[1])};
      RunStatus status = RunStatus::no_plan;
      const auto calls = system_calls_of([&] { status = step.try_run(inputs, outputs); });
      CHECK((calls.allocations == 0 ||
             std::ranges::any_of(links_, [](const Link& l) { return l.row->allocates; })));
      CHECK(std::string(name_of(status)) == "ok");
    }
    return seen;
  }

 private:
  /// One input of a row: a tensor of its own, an earlier value as it is, or both mixed into the row's range.
  struct Feed {
    Tensor value(const Tensors& values) const {
      if (!earlier) return own;
      if (!own.defined()) return values[*earlier];
      const Tensor flat = flatten(values[*earlier]);
      const Tensor repeated = flatten(expand(flat, {own.numel() / flat.numel() + 1, flat.numel()}));
      return low + (high - low) * sigmoid(own + reshape(slice(repeated, 0, 0, own.numel()), own.shape()));
    }
    Tensor own;
    std::optional<size_t> earlier;
    double low = 0;
    double high = 0;
  };
  struct Link {
    Tensor run(const Tensors& values) const {
      Tensors inputs;
      for (const Feed& feed : feeds) inputs.push_back(feed.value(values));
      return row->call(inputs).to_dense();
    }
    const Row* row;
    std::vector<Feed> feeds;
  };

  size_t below(size_t limit) { return static_cast<size_t>(sequence_.below(static_cast<int64_t>(limit))); }

  void try_to_grow(Tensors& values) {
    const Row& row = table()[below(table().size())];
    if (!row.recordable || row.cases.empty()) return;
    const Case& inputs = row.cases[below(row.cases.size())];
    const Tensors drawn = draw_leaves(row, inputs, DType::f32, below(1000));
    // Indices are drawn for the row's own shapes.
    const bool direct = below(3) > 0 && std::ranges::all_of(inputs, &Input::differentiable);
    Link link{&row, {}};
    bool has_other_shape = false;
    for (size_t i = 0; i < inputs.size(); ++i) {
      Feed feed{drawn[i], {}, inputs[i].low, inputs[i].high};
      const bool is_free = drawn[i].requires_grad() && inputs[i].values.empty();
      if (is_free && (i == 0 || below(2) == 0)) {
        feed.earlier = below(2) == 0 ? values.size() - 1 : below(values.size());
        if (direct && feed.low == -2 && feed.high == 2) {
          feed.own = {};
          has_other_shape |= values[*feed.earlier].shape() != inputs[i].shape;
        }
      } else if (!is_free || feed.low > -2) {
        feed.own = feed.own.detach();  // training might move it out of its range
      }
      link.feeds.push_back(feed);
    }
    try {
      const Tensor result = link.run(values);
      if (!is_tame(result)) return;
      values.push_back(result);
      links_.push_back(link);
    } catch (const Error& error) {
      // A row may refuse an earlier value for its shape, but must take the shapes that it names itself.
      if (!has_other_shape) FAIL_CHECK("row '", row.name, "': ", std::string(error.what()));
    }
  }

  Sequence sequence_;
  std::vector<Link> links_;
};

TEST_CASE("compiled table: random graphs train as eager code does, with the passes on and off") {
  const char* more = std::getenv("SPOOL_RANDOM_GRAPHS");
  const uint64_t graphs = more != nullptr ? std::stoull(more) : 150;
  const bool has_all_rows = std::getenv("SPOOL_ROWS") == nullptr;
  uint64_t direct_feeds = 0;
  for (uint64_t seed = 1; seed <= graphs; ++seed) {
    manual_seed(seed);
    INFO("seed ", seed);
    const RandomGraph graph(seed);
    INFO(graph.describe());
    if (has_all_rows) CHECK(graph.links() == RandomGraph::wanted_links);
    direct_feeds += graph.direct_feeds();
    const Tensors expected = graph.train({}, seed % 2 == 0);
    for (const bool optimize : {false, true}) {
      INFO("optimize ", optimize);
      check_all_close(graph.train(CompileOptions{.optimize = optimize}, seed % 2 == 0), expected, 1e-4);
    }
  }
  if (has_all_rows) CHECK(direct_feeds >= graphs);
}

}  // namespace
}  // namespace spool::test
