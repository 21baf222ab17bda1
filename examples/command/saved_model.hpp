#pragma once

#include <stepgrad/quant.hpp>

namespace command {

/// Adds to a model's file what it takes to run it on raw data.
void describe_model_file(const std::string& path, const std::string& architecture,
                         const stepgrad::nn::Schema& schema);
/// The most that this and the names of the classes add to the file.
int64_t description_bytes(const std::string& architecture, const stepgrad::nn::Schema& schema);

/// A run's model.safetensors, which needs no other file.
struct SavedModel {
  /// From the file, or from the run's folder. A trusted one may ask for any amount of memory.
  explicit SavedModel(const std::string& run_or_file, bool is_trusted = false);

  /// Its architecture, with new weights.
  stepgrad::nn::Child<stepgrad::nn::Module> untrained() const;
  /// On inputs that are arranged, but not scaled.
  stepgrad::Tensor operator()(const stepgrad::Tensor& arranged) const;

  std::string path, architecture;
  stepgrad::nn::Schema schema;
  std::optional<stepgrad::quant::IntegerModel> integer;
  stepgrad::nn::Child<stepgrad::nn::Module> in_float;  ///< If there is no integer model.
};

/// "[1, 28, 28] pixels to 10 classes".
std::string describe(const stepgrad::nn::Schema& schema);

}  // namespace command
