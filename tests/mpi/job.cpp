// A training job for endings.sh: `job CHECKPOINT FATE`. In the second epoch, its last rank throws, is killed
// or leaves, as FATE says. A job that ends well checks its weights against those of an unbroken run alone.
#include <spool/io.hpp>
#include <spool/mpi.hpp>
#include <spool/spool.hpp>

#include <csignal>
#include <iostream>

using namespace spool;

namespace {

Tensor trained_weights(const std::vector<Callback>& callbacks) {
  manual_seed(1);
  const Dataset data{randn({41, 6}), randint(0, 3, {41})};
  const nn::Sequential model(nn::Linear(6, 9), nn::Tanh(), nn::Linear(9, 3));
  optim::Adam adam(model.parameters(), {.lr = 0.01});
  std::optional<mpi::DataParallel> parallel;
  if (!callbacks.empty()) parallel.emplace(model);
  fit(model, adam, data, {.epochs = 3, .batch_size = 8, .callbacks = callbacks, .out = nullptr});
  if (parallel) parallel->check_in_sync();
  return model.parameters()[0].detach();
}

int run_job(const std::string& path, const std::string& fate) {
  const auto announce = [](FitRun& run) {
    if (run.is_leader()) std::cout << "starting in epoch " << run.epoch() << std::endl;
  };
  const auto strike = [&](FitRun& run) {
    if (mpi::rank() != mpi::size() - 1 || run.epoch() != 1 || run.batch() != 3) return;
    if (fate == "throw") throw Error("the job's own error");
    if (fate == "kill") std::raise(SIGKILL);
    if (fate == "leave") std::exit(0);
  };
  const Tensor weights = trained_weights({io::checkpoints(path, {.resume = true, .every_batches = 1}),
                                          {.on_start = announce, .on_batch_end = strike}});
  return max(abs(weights - trained_weights({}))).item<double>() < 1e-5 ? 0 : 2;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return argc == 3 ? run_job(argv[1], argv[2]) : 2;
  } catch (const Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
