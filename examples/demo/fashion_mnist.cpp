#include "demo/fashion_mnist.hpp"

#include <filesystem>

namespace demo {

using namespace stepgrad;

namespace {

Tensor read_file(const std::string& path) {
  for (const std::string& candidate : {path + ".gz", path}) {
    if (std::filesystem::exists(candidate)) return read_idx(candidate);
  }
  throw FileError("found neither " + path + " nor its .gz; install the package " +
                  "dataset-fashion-mnist, or give its folder with --data");
}

nn::Batch read_split(const std::string& prefix) {
  const Tensor images = read_file(prefix + "-images-idx3-ubyte");
  const Tensor labels = read_file(prefix + "-labels-idx1-ubyte");
  if (labels.dim() != 1 || images.shape() != Shape{labels.size(0), 28, 28}) {
    throw FileError(prefix + ": got images " + to_string(images.shape()) + " and labels " +
                    to_string(labels.shape()) + ", expected [count, 28, 28] and [count]");
  }
  return {nn::convert_image_dtype(images).unsqueeze(1), labels};
}

nn::Batch rows(const nn::Batch& data, const Slice& slice) {
  return {data.x.slice(0, slice), data.y.slice(0, slice)};
}

}  // namespace

Dataset load_fashion_mnist(const std::string& folder, bool validation) {
  const nn::Batch train = read_split(folder + "/train");
  if (!validation) return {train, read_split(folder + "/t10k")};
  const int64_t kept = train.x.size(0) * 5 / 6;
  return {rows(train, {.stop = kept}), rows(train, {.start = kept})};
}

}  // namespace demo
