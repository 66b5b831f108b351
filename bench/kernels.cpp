// Single calls of the ReLU family and the indexing ops, result allocation included, in cache and out of it.
// Usage: bench_kernels THREADS [ROW...]
#include <cmath>

#include "bench/side_by_side.hpp"

int main(int argc, char** argv) {
  using namespace bench;
  const CommandLine command(argc, argv);
  Source source;
  for (const int64_t rows : {256, 65536}) {
    const auto time = [&](std::string name, const auto& call) {
      name += rows == 256 ? "-256K" : "-64M";
      if (!command.wants(name)) return;
      double check = 0;
      for (const double value : Tensor(call()).to_vector<double>()) check += std::abs(value);
      report(name, "eager", microseconds(call), check);
    };
    const Tensor x = source.uniform({rows, 256}, 8), dout = source.uniform({rows, 256});
    const Tensor slopes = source.uniform({256}), index = source.indices({rows}, rows), mask = x > 6.0;
    Tensor table = spool::zeros({rows, 256});
    time("copy", [&] { return x.clone(); });  // The limit that memory sets for the others.
    time("relu", [&] { return spool::relu(x); });
    time("relu6", [&] { return spool::relu6(x); });
    time("prelu", [&] { return spool::prelu(x, slopes); });
    time("relu_backward", [&] { return spool::relu_backward(x, dout); });
    time("gather", [&] { return spool::gather(x, index); });
    time("spread_for_gather", [&] {
      spool::spread_for_gather_(table, dout, index);
      return table;
    });
    time("nonzero", [&] { return spool::nonzero(mask); });
  }
}
