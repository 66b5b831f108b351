#include <spool/compiler/compile.hpp>
#include <spool/core/settings.hpp>
#include <spool/io/checkpoint.hpp>
#include <spool/io/tensor_files.hpp>
#include <spool/nn/containers.hpp>
#include <spool/nn/layers.hpp>
#include <spool/ops/arithmetic.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/indexing.hpp>
#include <spool/ops/math.hpp>
#include <spool/ops/random.hpp>
#include <spool/ops/reduce.hpp>
#include <spool/ops/views.hpp>
#include <spool/optim/average.hpp>
#include <spool/optim/clip.hpp>
#include <spool/optim/schedules.hpp>

#include <cmath>

#include "core/internal/tensor_impl.hpp"
#include "tests/support/expect.hpp"
#include "tests/support/exported.hpp"
#include "tests/support/paths.hpp"

using namespace spool;
using namespace spool::optim;
using namespace spool::test;

namespace {

using Tensors = std::vector<Tensor>;

struct Setting {
  std::string name;  ///< As in tests/reference/optimizers.py.
  Optimizer (*make)(const Tensors&);
};

Tensor adadelta_rule(const Update& u) {
  const Tensor squares = lerp_(u.state("square_avg"), square(u.gradient), 0.1);
  Tensor delta = sqrt((u.state("acc_delta") + 1e-6) / (squares + 1e-6)) * u.gradient;
  lerp_(u.state("acc_delta"), square(delta), 0.1);
  return delta;
}

const Setting settings[] = {
    {"sgd", [](const Tensors& p) -> Optimizer { return SGD(p, {.lr = 0.1}); }},
    {"sgd decay",
     [](const Tensors& p) -> Optimizer {
       return SGD(p, {.lr = 0.01, .weight_decay = 0.1, .maximize = true});
     }},
    {"sgd dampening",
     [](const Tensors& p) -> Optimizer { return SGD(p, {.lr = 0.1, .momentum = 0.9, .dampening = 0.3}); }},
    {"sgd nesterov",
     [](const Tensors& p) -> Optimizer {
       return SGD(p, {.lr = 0.1, .momentum = 0.8, .weight_decay = 0.1, .nesterov = true});
     }},
    {"adam", [](const Tensors& p) -> Optimizer { return Adam(p); }},
    {"adam options",
     [](const Tensors& p) -> Optimizer {
       return Adam(p, {.lr = 0.1, .weight_decay = 0.1, .betas = {0.5, 0.9}, .eps = 1e-2, .maximize = true});
     }},
    {"adamw", [](const Tensors& p) -> Optimizer { return AdamW(p, {.lr = 0.1}); }},
    {"rmsprop", [](const Tensors& p) -> Optimizer { return RMSprop(p); }},
    {"rmsprop momentum",
     [](const Tensors& p) -> Optimizer {
       return RMSprop(p, {.alpha = 0.9, .weight_decay = 0.1, .momentum = 0.5});
     }},
    {"rmsprop centered",
     [](const Tensors& p) -> Optimizer { return RMSprop(p, {.eps = 1e-3, .centered = true}); }},
    {"adagrad", [](const Tensors& p) -> Optimizer { return Adagrad(p); }},
    {"adagrad options",
     [](const Tensors& p) -> Optimizer {
       return Adagrad(p, {.lr = 0.1, .lr_decay = 0.2, .weight_decay = 0.1, .initial_accumulator_value = 0.5});
     }},
    {"amsgrad",
     [](const Tensors& p) -> Optimizer {
       return Adam(p,
                   {.lr = 0.1, .weight_decay = 0.1, .betas = {0.5, 0.6}, .maximize = true, .amsgrad = true});
     }},
    {"adamw amsgrad",
     [](const Tensors& p) -> Optimizer {
       return AdamW(p, {.lr = 0.1, .betas = {0.9, 0.6}, .amsgrad = true});
     }},
    {"adadelta",
     [](const Tensors& p) -> Optimizer {
       return Custom(p, {.lr = 0.5, .state = {"square_avg", "acc_delta"}}, adadelta_rule);
     }},
};

StateDict from_pytorch() {
  return io::load_safetensors(source_path("tests/reference/optimizers.safetensors"));
}

Tensor parameter_like(const Tensor& values) { return values.detach().clone().requires_grad_(); }

void step_with(Optimizer& optimizer, const Tensor& gradient) {
  optimizer.parameters()[0].set_grad(gradient);
  optimizer.step();
}

/// Random slices at `indices` along `dim`, and one unused slot whose index and values must never be read.
Tensor sliced_gradient(const Shape& shape, int64_t dim, std::vector<int64_t> indices) {
  const int64_t count = std::ssize(indices);
  indices.push_back(int64_t{1} << 40);
  const Tensor values = randn(shape.erased(dim).inserted(0, count + 1));
  select(values, 0, count).fill_(NAN);
  return detail::make_sparse(detail::Layout::sliced, shape,
                             {longs({count}, {}), longs(indices), values, dim});
}

}  // namespace

TEST_CASE("optimizers agree with PyTorch over twenty steps, each parameter counting its own") {
  const StateDict expected = from_pytorch();
  for (const Setting& setting : settings) {
    for (const DType dtype : {DType::f64, DType::f32}) {
      CAPTURE(setting.name);
      const Tensor steady = parameter_like(expected.at("start").to(dtype));
      const Tensor pausing = parameter_like(steady);
      Optimizer optimizer = setting.make({steady, pausing});
      int step = 0;
      for (const Tensor& gradient : unbind(expected.at("gradients").to(dtype))) {
        optimizer.zero_grad();
        if (step++ % 3 != 0) pausing.set_grad(gradient);
        step_with(optimizer, gradient);
      }
      CHECK(is_close(stack({steady, pausing}).to(DType::f64), expected.at(setting.name),
                     dtype == DType::f64 ? 1e-13 : 2e-6));
    }
  }
}

TEST_CASE("Adam corrects its bias from the first step") {
  const Tensor w = zeros({1}).requires_grad_();
  Adam adam({w}, {.lr = 0.1});
  step_with(adam, ones({1}));
  CHECK(has_values(w, {-0.1}, 1e-7));
}

TEST_CASE("no optimizer's state decays into denormals") {
  for (const Setting& setting : {settings[2], settings[4], settings[9]}) {
    Optimizer optimizer = setting.make({zeros({3}).requires_grad_()});
    const StateDict state = optimizer.state_dict();
    step_with(optimizer, ones({3}));
    optimizer.parameters()[0].set_grad(zeros({3}));
    int denormals = 0;
    for (int step = 0; step < 100000; ++step) {
      optimizer.step();
      if (step % 100 != 0) continue;
      for (const auto& [key, tensor] : state) {
        const double smallest = tensor.dtype() == DType::f32 ? double{std::numeric_limits<float>::min()}
                                                             : std::numeric_limits<double>::min();
        for (const double value : tensor.to_vector<double>())
          denormals += value != 0 && std::abs(value) < smallest;
      }
    }
    CHECK_MESSAGE(denormals == 0, setting.name);
  }
}

TEST_CASE("an optimizer resumed from its state gives the bits of an unbroken run") {
  manual_seed(1);
  const Tensors gradients = unbind(randn({6, 21}));
  for (const Setting& setting : settings) {
    CAPTURE(setting.name);
    const Tensor straight = randn({21}).requires_grad_();
    Optimizer first = setting.make({straight});
    for (size_t i = 0; i < 3; ++i) step_with(first, gradients[i]);
    const Tensor resumed = parameter_like(straight);
    Optimizer second = setting.make({resumed});
    second.set_lr(7);
    second.load_state_dict(first.state_dict());
    for (size_t i = 3; i < 6; ++i) {
      step_with(first, gradients[i]);
      step_with(second, gradients[i]);
    }
    CHECK(same_bits(resumed, straight));
  }
  Adam adam({zeros({2})});
  CHECK(refuses([&] { adam.load_state_dict(Adagrad({zeros({2})}).state_dict()); },
                {"Adam", "state.0.exp_avg", "state.0.sum"}));
  CHECK(adam.lr() == 1e-3);
}

TEST_CASE("a sparse gradient gives the result of the dense one, along any dim") {
  manual_seed(2);
  const ForcedWorkers workers(3);
  std::vector<int64_t> many;
  for (int64_t i = 0; i < 900; i += 2) many.push_back(i);
  for (const Setting& setting : settings) {
    for (const auto& [shape, dim] :
         {std::pair<Shape, int64_t>{{900, 9}, 0}, {{3, 900}, 1}, {{900}, 0}, {{2, 900, 3}, 1}}) {
      CAPTURE(setting.name);
      const Tensor sparse = randn(shape).requires_grad_();
      const Tensor dense = parameter_like(sparse);
      Optimizer on_sparse = setting.make({sparse});
      Optimizer on_dense = setting.make({dense});
      for (const std::vector<int64_t>& indices : {many, {}, {0, 7, 899}}) {
        const Tensor gradient = sliced_gradient(shape, dim, indices);
        step_with(on_sparse, gradient);
        step_with(on_dense, gradient.to_dense());
      }
      CHECK(same_bits(sparse, dense));
    }
  }
}

TEST_CASE("lazy Adam moves only the slices that the gradient names") {
  manual_seed(3);
  for (const int64_t dim : {0, 1}) {
    const Tensor lazy = randn({5, 5}).requires_grad_();
    const Tensor dense = parameter_like(lazy);
    AdamW on_lazy({lazy}, {.lr = 0.1, .lazy = true});
    AdamW on_dense({dense}, {.lr = 0.1});
    Tensor before;
    for (const std::vector<int64_t>& indices : {std::vector<int64_t>{0, 1, 2, 3, 4}, {1, 3}}) {
      before = lazy.detach().clone();
      const Tensor gradient = sliced_gradient({5, 5}, dim, indices);
      step_with(on_lazy, gradient);
      step_with(on_dense, gradient.to_dense());
    }
    CHECK(same_bits(gather(lazy, longs({1, 3}), dim), gather(dense, longs({1, 3}), dim)));
    CHECK(same_bits(gather(lazy, longs({0, 2, 4}), dim), gather(before, longs({0, 2, 4}), dim)));
  }
}

TEST_CASE("half, transposed and converted parameters are updated") {
  const Tensor half = zeros({2}, DType::f16).requires_grad_();
  Adam on_half({half}, {.lr = 0.25});
  step_with(on_half, floats({1e-4F, 0}).to(DType::f16));  // Its square, and eps, are 0 in f16.
  CHECK(has_values(half, {-0.25, 0}));

  const Tensor memory = zeros({2, 3});
  SGD on_view({transpose(memory, 0, 1).detach().requires_grad_()}, {.lr = 1, .momentum = 0.5});
  step_with(on_view, floats({1, 2, 3, 4, 5, 6}, {3, 2}));
  CHECK(has_values(memory, {-1, -3, -5, -2, -4, -6}));

  nn::Linear layer(1, 1, {.bias = false});
  SGD sgd(layer.parameters(), {.lr = 1, .momentum = 0.5});
  layer.weight.detach().zero_();
  step_with(sgd, ones({1, 1}));
  layer.to(DType::f64);
  sgd.step();
  CHECK(has_values(layer.weight, {-2.5}));
}

TEST_CASE("groups have their own options and rates, and survive a move") {
  const Tensor a = zeros({}).requires_grad_();
  const Tensor b = ones({}).requires_grad_();
  SGD made({a}, {.lr = 1});
  made.add_param_group({b}, {.lr = 0.5, .weight_decay = 1});
  SGD sgd = std::move(made);
  (a + b).backward();
  sgd.step();
  CHECK(has_values(stack({a, b}), {-1, 0}));
  sgd.set_lr(1, 4);
  CHECK((sgd.lr(0) == 1 && sgd.lr(1) == 4));
  sgd.set_lr(floats({2}));
  CHECK((sgd.lr(0) == 2 && sgd.lr(1) == 2));
  sgd.zero_grad();
  CHECK(!b.grad().defined());
  CHECK(refuses([&] { made.step(); }, {"moved from"}));  // NOLINT(bugprone-use-after-move)
  CHECK(refuses([&] { sgd.set_lr(2, 1); }, {"group 2", "2 groups"}));
  CHECK(refuses([&] { sgd.add_param_group({b}, {}); }, {"given before"}));
}

TEST_CASE("optimizers refuse bad parameters and options") {
  const Tensor w = ones({2, 2}).requires_grad_();
  CHECK(refuses([&] { SGD({}, {}); }, {"SGD", "no parameters"}));
  CHECK(refuses([&] { SGD({w, w}, {}); }, {"parameter 1", "given before"}));
  CHECK(refuses([&] { SGD({w * 2}, {}); }, {"result of an op"}));
  CHECK(refuses([&] { SGD({w, Tensor()}, {}); }, {"parameter 1 is undefined"}));
  CHECK(refuses([&] { SGD({longs({1})}, {}); }, {"i64"}));
  CHECK(refuses([&] { SGD({w.detach().to_sparse()}, {}); }, {"sparse", "to_dense()"}));
  CHECK(refuses([&] { SGD({w}, {.lr = NAN}); }, {"lr", "nan"}));
  CHECK(refuses([&] { SGD({w}, {.nesterov = true}); }, {"nesterov needs a momentum"}));
  CHECK(refuses([&] { Adam({w}, {.betas = {0.9, 1}}); }, {"Adam", "betas[1]", "got 1"}));
  CHECK(refuses([&] { Adagrad({w}, {.eps = -1}); }, {"eps", "-1"}));
}

TEST_CASE("a refused step changes nothing") {
  const float fixed[] = {1};
  const Tensor w = zeros({1}).requires_grad_();
  const Tensor read_only = borrow(fixed, {1}).requires_grad_();
  Adam adam({w, read_only});
  (w + read_only).backward();
  CHECK(refuses([&] { adam.step(); }, {"Adam", "read-only"}));
  CHECK(has_values(w, {0}));
  CHECK(has_values(adam.state_dict().at("state.0.step"), {0}));
}

TEST_CASE("schedules agree with PyTorch, and resume") {
  const StateDict expected = from_pytorch();
  const std::pair<std::string, Schedule (*)(Optimizer&)> schedules[] = {
      {"step", [](Optimizer& o) -> Schedule { return StepLR(o, {.step_size = 3, .gamma = 0.5}); }},
      {"cosine",
       [](Optimizer& o) -> Schedule { return CosineAnnealingLR(o, {.T_max = 12, .eta_min = 0.01}); }},
      {"linear", [](Optimizer& o) -> Schedule { return LinearLR(o); }},
      {"warm cosine",
       [](Optimizer& o) -> Schedule { return CosineAnnealingLR(o, {.T_max = 16, .warmup_steps = 4}); }},
      {"warm cosine",
       [](Optimizer& o) -> Schedule {
         return SequentialLR(
             o, {LinearLR(o, {.start_factor = 0.2, .total_iters = 4}), CosineAnnealingLR(o, {.T_max = 16})},
             {4});
       }},
      {"one cycle", [](Optimizer& o) -> Schedule { return OneCycleLR(o, {.max_lr = 2, .total_steps = 20}); }},
      {"three phases",
       [](Optimizer& o) -> Schedule {
         return OneCycleLR(o, {.max_lr = 2,
                               .total_steps = 20,
                               .pct_start = 0.33,
                               .anneal_strategy = AnnealStrategy::linear,
                               .three_phase = true});
       }},
  };
  for (const auto& entry : schedules) {
    const std::string& name = entry.first;
    const auto& make = entry.second;
    SGD sgd({zeros({1})}, {.lr = 0.3});
    Schedule schedule = make(sgd);
    std::vector<double> rates;
    for (int step = 0; step < 20; ++step, schedule.step()) rates.push_back(sgd.lr());
    CHECK_MESSAGE(has_values(expected.at(name), rates, 1e-14), name);

    SGD other({zeros({1})}, {.lr = 5});
    Schedule resumed = make(other);
    resumed.load_state_dict(schedule.state_dict());
    CHECK(resumed.steps() == 20);
    CHECK(other.lr() == sgd.lr());
  }
  SGD sgd({zeros({1})});
  CHECK(refuses([&] { StepLR(sgd, {}); }, {"StepLR", "step_size", "got 0"}));
}

TEST_CASE("schedules that are made before any step start from the same rate") {
  const auto base_after = [](const std::function<void(SGD&, Schedule&)>& between) {
    SGD sgd({zeros({1})}, {.lr = 0.1});
    LinearLR warm_up(sgd, {.start_factor = 0.1, .total_iters = 9});
    between(sgd, warm_up);
    CosineAnnealingLR cosine(sgd, {.T_max = 10});
    const double base = sgd.lr();
    CHECK(has_values(cosine.state_dict().at("base_lrs.0"), {base}));
    cosine.step();
    return base;
  };
  CHECK(
      warns([&] { CHECK(base_after([](SGD&, Schedule&) {}) == 0.1); }, {"0.1, not the 0.01", "runs first"}));
  CHECK(base_after([](SGD& sgd, Schedule&) { sgd.step(); }) == doctest::Approx(0.01));
  CHECK(base_after([](SGD& sgd, Schedule&) { sgd.set_lr(sgd.lr()); }) == doctest::Approx(0.01));
  CHECK(base_after([](SGD& sgd, Schedule&) { sgd.set_lr(full({}, 0.5)); }) == 0.5);
  CHECK(base_after([](SGD&, Schedule& warm_up) { warm_up.step(); }) == doctest::Approx(0.02));

  SGD sgd({zeros({1})}, {.lr = 0.1});
  sgd.add_param_group({zeros({1})}, {.lr = 1});
  CHECK(warnings_of([&] {
          const CosineAnnealingLR cosine(sgd, {.T_max = 10, .warmup_steps = 1});
          const LinearLR replaced(sgd, {.start_factor = 0.1});
          LinearLR warm_up(sgd, {.start_factor = 0.1, .end_factor = 0.1});
          warm_up.step();
        }).empty());
  CHECK(has_values(tensor({sgd.lr(0), sgd.lr(1)}), {0.01, 0.1}, 1e-7));
}

TEST_CASE("clipping scales or clamps all gradients, and keeps sparse ones sparse") {
  const Tensors parameters = {zeros({2}).requires_grad_(), zeros({3, 1}).requires_grad_(), zeros({1})};
  const auto set_gradients = [&] {
    parameters[0].set_grad(floats({3, -4}));
    parameters[1].set_grad(detail::make_sparse(detail::Layout::sliced, {3, 1},
                                               {longs({1}, {}), longs({2, 0}), floats({-12, NAN}, {2, 1})}));
  };
  for (const auto& [type, norm] : {std::pair{2.0, 13.0}, {1, 19}, {INFINITY, 12}}) {
    set_gradients();
    CHECK(has_values(clip_grad_norm_(parameters, 100, type), {norm}, 1e-6));
    CHECK(has_values(parameters[0].grad(), {3, -4}));
    clip_grad_norm_(parameters, norm / 2, type);
    CHECK(has_values(parameters[0].grad(), {1.5, -2}, 1e-6));
    CHECK(has_values(parameters[1].grad(), {0, 0, -6}, 1e-6));
    CHECK(parameters[1].grad().is_sparse());
  }
  set_gradients();
  clip_grad_value_(parameters, 3.5);
  CHECK(has_values(parameters[0].grad(), {3, -3.5}));
  CHECK(has_values(parameters[1].grad(), {0, 0, -3.5}));
  CHECK(has_values(clip_grad_norm_({parameters[2]}, 1), {0}));
  CHECK(refuses([&] { clip_grad_norm_(parameters, -1); }, {"max_norm", "-1"}));
}

TEST_CASE("ReduceLROnPlateau agrees with PyTorch, compiled and across a resumption") {
  const StateDict expected = from_pytorch();
  const std::pair<std::string, ReduceLROnPlateauOptions> cases[] = {
      {"plateau", {.factor = 0.5, .patience = 1, .cooldown = 2}},
      {"plateau max", {PlateauMode::max, 0.5, 1, 0.5, ThresholdMode::abs, 0, 0.01}}};
  for (const auto& entry : cases) {
    SGD sgd({zeros({1})}, {.lr = 0.3});
    Schedule first = ReduceLROnPlateau(sgd, entry.second), second = ReduceLROnPlateau(sgd, entry.second);
    const auto compiled = compile([&](const Tensor& score) { second.step(score); });
    std::vector<double> rates;
    for (const Tensor& score : unbind(select(expected.at("gradients"), 1, 0))) {
      if (rates.size() == 9) second.load_state_dict(first.state_dict());
      rates.size() < 9 ? first.step(score.item<double>()) : compiled(score);
      rates.push_back(sgd.lr());
    }
    CHECK(has_values(expected.at(entry.first), rates, 1e-14));
    CHECK(refuses([&] { first.step(); }, {"step(score)"}));
    CHECK(refuses([&] { SequentialLR(sgd, {first}, {}); }, {"ReduceLROnPlateau"}));
  }
}

TEST_CASE("LBFGS visits PyTorch's points, also when it resumes after each step") {
  const StateDict expected = from_pytorch();
  const std::pair<std::string, double> cases[] = {
      {"lbfgs", 0.2}, {"wolfe 0.01", 0.01}, {"wolfe 1", 1}, {"wolfe 30", 30}};
  for (const auto& entry : cases) {
    CAPTURE(entry.first);
    const Tensor x = parameter_like(expected.at("start")), calls = zeros({1}, DType::f64);
    const auto closure = compile([&] {
      add_(calls, 1);
      const Tensor before = slice(x, 0, 0, -1);
      Tensor loss = sum(10 * square(slice(x, 0, 1, 19) - square(before)) + square(1 - before));
      x.set_grad({});
      loss.backward();
      return loss;
    });
    StateDict state;
    for (const Tensor& point : unbind(expected.at(entry.first))) {
      Optimizer lbfgs = LBFGS(
          {x}, {.lr = entry.second,
                .max_iter = 5,
                .max_eval = 9,
                .history_size = 4,
                .line_search_fn = entry.first == "lbfgs" ? LineSearch::none : LineSearch::strong_wolfe});
      if (!state.empty()) lbfgs.load_state_dict(state);
      lbfgs.step(closure);
      state = lbfgs.state_dict();
      CHECK(is_close(cat({x.detach(), calls}), point, 1e-8));
      CHECK(refuses([&] { lbfgs.step(); }, {"LBFGS", "step(closure)"}));
    }
  }
}

TEST_CASE("averages of weights agree with PyTorch, compiled and across a checkpoint") {
  const StateDict expected = from_pytorch();
  const ScratchFolder folder;
  for (const std::optional<double> decay : {std::optional(0.8), std::optional<double>()}) {
    nn::Linear model(19, 1, {.bias = false});
    model.to(DType::f64);
    const AveragedModel first(model, {.decay = decay}), second(model, {.decay = decay});
    const auto update = compile([&] { second.update_parameters(model); });
    for (int64_t row = 0; row < 20; ++row) {
      if (row == 9) {
        io::save_checkpoint(folder / "run", {.model = model, .more = first.state_dict()});
        io::load_checkpoint(folder / "run", {.model = model, .more = second.state_dict()});
      }
      model.weight.detach().copy_(select(expected.at("gradients"), 0, row));
      row < 9 ? first.update_parameters(model) : update();
    }
    CHECK(is_close(transpose(second(eye(19, DType::f64)), 0, 1), expected.at(decay ? "ema" : "swa"), 1e-14));
  }
}

TEST_CASE("a frozen weight has no state until it is trained, eagerly or compiled") {
  manual_seed(4);
  const auto elements = [](const Optimizer& optimizer) {
    int64_t count = 0;
    for (const auto& entry : optimizer.state_dict()) count += entry.second.numel();
    return count;
  };
  for (const Setting& setting : settings) {
    CAPTURE(setting.name);
    const Tensor start = randn({50}), head = ones({}).requires_grad_();
    const Tensor late = parameter_like(start), usual = parameter_like(start);
    Optimizer thawing = setting.make({late, head}), plain = setting.make({usual, zeros({})});
    late.requires_grad_(false);
    const auto step = compile([&](const Tensor& gradient) {
      thawing.zero_grad();
      (sum(late * gradient) + head).backward();
      thawing.step();
    });
    step(start);
    CHECK(elements(thawing) < 50);
    thawing.load_state_dict(plain.state_dict());  // Whole arrays, as earlier versions saved for all.
    CHECK(elements(thawing) < 50);
    const StateDict untrained = setting.make({start, zeros({})}).state_dict();
    late.requires_grad_();
    for (int pass = 0; pass < 2; ++pass) {
      for (const Tensor& gradient : unbind(randn({3, 50}))) step(gradient), step_with(plain, gradient);
      CHECK(is_close(late, usual, 1e-5));
      Optimizer refrozen = setting.make({start, zeros({})});
      refrozen.load_state_dict(plain.state_dict());
      for (const auto& entry : plain.state_dict())
        CHECK(same_bits(refrozen.state_dict().at(entry.first), entry.second));
      thawing.load_state_dict(untrained);
      plain = setting.make({usual, zeros({})});
    }
  }
}

#ifndef _WIN32
TEST_CASE("a rule's state, made when its weight thaws, and its rate are in exported C") {
  const Tensor w = floats({1, 2, 3});
  Adam adam({w}, {.lr = 0.1, .amsgrad = true});
  w.requires_grad_();
  const auto step = compile([&](const Tensor& x) {
    adam.zero_grad();
    Tensor loss = sum(square(w * x));
    loss.backward();
    adam.step();
    return loss;
  });
  const Tensor x = floats({1, -2, 0.5}), loss = zeros({});
  step.prepare(x);
  Exported exported({{"learn", step}});
  exported.set_lr(0.3);
  adam.set_lr(0.3);
  for (int i = 0; i < 4; ++i) {
    exported.run("learn", {x, loss});
    CHECK(is_close(loss, step(x)));
  }
}
#endif
