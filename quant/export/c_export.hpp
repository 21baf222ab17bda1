#pragma once

#include <stepgrad/quant/integer/model.hpp>

namespace stepgrad::quant {

/// What the C function takes in place of one input of the model.
struct CInput {
  enum Kind {
    pixels,   ///< uint8, for a model that was given `nn::convert_image_dtype(pixels)`.
    pcm,      ///< int16, for a model that was given `nn::pcm_to_float(samples)`.
    codes,    ///< uint8 on the input's own grid, which the header states.
    indices,  ///< int32, for an embedding.
  };

  CInput(Kind kind, std::vector<double> mean = {}, std::vector<double> std = {})
      : kind(kind), mean(std::move(mean)), std(std::move(std)) {}

  Kind kind;
  /// If the model was given `(x - mean) / std` of those pixels or samples, in float32. Each is
  /// empty, or has one value, or one for each index of axis 1.
  std::vector<double> mean, std;
};

struct CExportOptions {
  /// One for each input. Only training knew how the data became floats, so there is no default,
  /// except for a model that takes nothing but indices.
  std::vector<CInput> inputs{};
  /// Starts every public name. By default, the files' name.
  std::string prefix{};
};

struct CFiles {
  std::string header, source;
};

/// The model as C99 that needs no heap and no floating point, and gives the same bits. The texts
/// are for files called `name`.h and `name`.c.
CFiles to_c(const IntegerModel& model, const std::string& name, const CExportOptions& options = {});

/// Writes them to `path_stem`.h and `path_stem`.c.
void export_c(const IntegerModel& model, const std::string& path_stem,
              const CExportOptions& options = {});

}  // namespace stepgrad::quant
