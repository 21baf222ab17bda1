#pragma once

#include <iosfwd>
#include <stepgrad/quant/integer/program.hpp>

namespace stepgrad::quant {

struct IntegerLoadOptions {
  /// The most memory that the model may need to be loaded and to run one example. By default,
  /// 512 MiB and 128 times the size of its file.
  std::optional<int64_t> max_bytes{};
};

/// A converted model. It never changes, needs no modules, and may serve many threads at once.
/// Copies share their weights.
class IntegerModel {
 public:
  /// Throws unless the program passes `integer::validate`.
  explicit IntegerModel(integer::Program program, int64_t max_bytes = INT64_MAX);

  /// One safetensors file with the graph, the packed weights and a checksum. The write is atomic.
  void save(const std::string& path) const;
  static IntegerModel load(const std::string& path, IntegerLoadOptions options = {});
  /// The bytes that `save` writes.
  int64_t file_size() const;

  /// Takes what the trained model took, at any batch size, and gives what it gave in evaluation.
  template <class... More>
  Tensor operator()(const Tensor& x, const More&... more) const {
    return run({x, more...});
  }
  Tensor run(const std::vector<Tensor>& inputs) const;

  /// Every value of the program for these inputs: `capture({x})[layer.output]` holds a layer's
  /// codes.
  std::vector<Tensor> capture(const std::vector<Tensor>& inputs) const;

  const integer::Program& program() const;
  /// The layer with weights that came from the module at `path`, or else the first layer that did.
  const integer::Layer& layer(const std::string& path) const;
  /// "path (op)" for each op that runs in float. Empty for an all-integer model.
  std::vector<std::string> float_parts() const;

 private:
  struct Compiled;
  std::shared_ptr<const Compiled> compiled_;
};

std::ostream& operator<<(std::ostream& stream, const IntegerModel& model);

}  // namespace stepgrad::quant
