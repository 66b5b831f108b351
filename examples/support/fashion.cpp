#include "examples/support/fashion.hpp"

#include <spool/io.hpp>
#include <spool/ops/arithmetic.hpp>

#include <fstream>

namespace example {
namespace {

spool::Tensor load_file(const std::string& folder, const std::string& name) {
  for (const char* suffix : {"", ".gz"}) {
    const std::string path = (folder + "/").append(name).append(suffix);
    if (std::ifstream(path)) return spool::io::load_idx(path);
  }
  throw spool::Error(
      folder + ": holds neither " + name + " nor " + name +
      ".gz; install Debian's package dataset-fashion-mnist, or name the data's folder with --data");
}

LabelledImages load_part(const std::string& folder, const std::string& part) {
  const spool::Tensor images = load_file(folder, part + "-images-idx3-ubyte");
  const spool::Tensor labels = load_file(folder, part + "-labels-idx1-ubyte");
  if (labels.dim() != 1 || labels.numel() == 0 || images.shape() != spool::Shape{labels.numel(), 28, 28}) {
    throw spool::Error(folder + ": the " + part +
                       " files must hold 28 x 28 images with one label each, got " +
                       to_string(images.shape()) + " and " + to_string(labels.shape()));
  }
  return {images.to(spool::DType::f32) /= 255, labels.to(spool::DType::i64)};
}

}  // namespace

Fashion load_fashion(const std::string& folder) {
  return {load_part(folder, "train"), load_part(folder, "t10k")};
}

}  // namespace example
