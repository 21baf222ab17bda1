#pragma once

#include <stepgrad/quant/uniform/quantized_state.hpp>

namespace stepgrad::quant {

struct UniformOptions {
  Scalar bits = 8;         ///< A whole number from 1 to 15.
  double min_size = 0.01;  ///< Only tensors larger than this, in MiB of float32, are quantized.
  bool float16 = false;    ///< The other parameters are stored and evaluated in half precision.
  bool qat = false;        ///< Training uses quantized weights too, with an identity gradient.
  std::vector<std::string> exclude{};  ///< Glob patterns, on the dotted or the bare name.
  bool detect_bound = true;            ///< Tied parameters count once and are stored once.
};

/// Quantizes every large parameter of a model between its own extremes, to make the model small.
/// Hooks swap the weights during each call and stay until `detach`; the masters never change. It
/// shares the model's parts, so the model may be moved or destroyed.
class UniformQuantizer {
 public:
  explicit UniformQuantizer(nn::Module& model, UniformOptions options = {});

  /// Removes the hooks.
  void detach();
  /// The names of the parameters that it quantizes.
  std::vector<std::string> quantized_names() const;

  // Sizes in MiB.
  /// `bits` for each quantized element and 64 for each range; 32 or 16 for other parameters.
  double model_size() const;
  /// The same, since `bits` is whole.
  double true_model_size() const { return model_size(); }
  /// Of the file that the packed state makes.
  double packed_model_size() const;
  /// Of the unpacked state after zlib, which finds more to gain in levels than in bit planes.
  double compressed_model_size(int compress_level = -1) const;

  /// All parameters and buffers, as evaluation would use them now.
  QuantizedState get_quantized_state(bool packed = true) const;
  void restore_quantized_state(const QuantizedState& state) const;

  const UniformOptions& options() const { return options_; }
  friend std::string to_string(const UniformQuantizer& quantizer);

 private:
  struct Swap;
  struct Entry {
    std::string name;
    nn::Parameter parameter;
    bool quantized;
    bool repeated;  ///< An earlier entry has the same tensor.
  };
  void choose_parameters(const nn::Module& model);
  void attach(nn::Module& model);
  void list_model_state(nn::Archive& archive) const;
  bool counts(const Entry& entry) const { return !entry.repeated || !options_.detect_bound; }

  nn::Named<std::shared_ptr<nn::Slot>> own_slots_;  ///< The model's own parameters and buffers.
  nn::Named<nn::Child<nn::Module>> children_;
  UniformOptions options_;
  int bits_;
  std::vector<Entry> entries_;
  std::vector<nn::HookHandle> hooks_;
};

std::string to_string(const UniformQuantizer& quantizer);
std::ostream& operator<<(std::ostream& stream, const UniformQuantizer& quantizer);

}  // namespace stepgrad::quant
