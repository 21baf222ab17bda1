#include <algorithm>
#include <cmath>
#include <stepgrad/core/ops/arithmetic.hpp>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/ops/random.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/tensor/per_channel.hpp>
#include <stepgrad/nn/data/samples.hpp>
#include <stepgrad/quant/export/c_inputs.hpp>
#include <stepgrad/quant/integer/step.hpp>

namespace stepgrad::quant::c {

using integer::Value;

namespace {

constexpr int64_t byte_values = 256;

void check_statistic(const std::string& input, const char* name, const std::vector<double>& values,
                     const Shape& shape, bool positive) {
  const int64_t channels = shape.size() > 1 ? shape[1] : 1;
  STEPGRAD_CHECK(values.size() <= 1 || std::ssize(values) == channels, ValueError,
                 "export_c: got {} values of {} for {} {}, expected 1, or one for each index of "
                 "axis 1",
                 values.size(), name, input, to_string(shape));
  for (const double value : values) {
    const auto narrow = static_cast<float>(value);
    STEPGRAD_CHECK(std::isfinite(narrow) && (!positive || narrow > 0), ValueError,
                   "export_c: got {} {} for {}, expected a finite{} number", name, value, input,
                   positive ? ", positive" : "");
  }
}

/// As it broadcasts along axis 1.
Tensor by_channel(const std::vector<double>& values, int rank) {
  const Shape shape = per_channel_shape(std::ssize(values), std::max(rank - 2, 0));
  return tensor(values).to(float32).reshape(shape);
}

std::string listed(const std::vector<double>& values) {
  std::string text;
  for (const double value : values) text += fmt::format("{}{}", text.empty() ? "" : ", ", value);
  return values.size() == 1 ? text : "[" + text + "]";
}

}  // namespace

std::string upper_case(std::string text) {
  for (char& letter : text) {
    if (letter >= 'a' && letter <= 'z') letter = static_cast<char>(letter - 'a' + 'A');
  }
  return text;
}

std::string scale_macros(const std::string& prefix, float scale) {
  int exponent = std::ilogb(scale) - 23;
  auto mantissa = static_cast<int32_t>(std::ldexp(scale, -exponent));
  for (; mantissa % 2 == 0; mantissa /= 2) ++exponent;
  return fmt::format("#define {0}_SCALE_MANTISSA {1}\n#define {0}_SCALE_EXPONENT ({2})\n", prefix,
                     mantissa, exponent);
}

Input::Input(const integer::Program& program, size_t position, CInput form)
    : name(program.inputs.size() == 1 ? "input" : fmt::format("input{}", position)),
      value(program.inputs[position]),
      shape(program.values[value].shape),
      form_(std::move(form)),
      model_dtype_(program.values[value].dtype) {
  const bool indices = form_.kind == CInput::indices;
  STEPGRAD_CHECK(indices ? is_integer(model_dtype_) : model_dtype_ == float32, TypeError,
                 "export_c: the model's {} is {}; expected indices for integers, and pixels, pcm "
                 "or codes for float32",
                 name, to_string(model_dtype_));
  STEPGRAD_CHECK(
      (!indices && form_.kind != CInput::codes) || (form_.mean.empty() && form_.std.empty()),
      ValueError, "export_c: got a mean or std for {}, but only pixels and pcm take them", name);
  check_statistic(name, "mean", form_.mean, shape, false);
  check_statistic(name, "std", form_.std, shape, true);
  for (const integer::Layer& layer : program.layers) {
    if (layer.inputs != std::vector{value}) continue;
    if (indices) {
      if (layer.weight() != nullptr) rows_ = std::min(rows_, layer.weight()->bytes.size(0));
      continue;
    }
    const Value& grid = program.values[layer.output];
    STEPGRAD_CHECK(form_.kind != CInput::codes || !grid_ ||
                       (grid_->scale == grid.scale && grid_->zero == grid.zero &&
                        grid_->top == grid.top && grid_->stride == grid.stride),
                   ValueError,
                   "export_c: {} is quantized to several grids; give it as pixels or pcm", name);
    const auto& factor = std::get<integer::Quantize>(layer.operation).factor;
    STEPGRAD_CHECK(
        !grid_ || (!factor && !factor_.defined()), ValueError,
        "export_c: {} is equalized and also quantized in another way; equalize with fold_only",
        name);
    STEPGRAD_CHECK(!factor || form_.kind == CInput::codes || factor->numel() == 1 ||
                       factor->numel() == factor->size(1),
                   ValueError,
                   "export_c: {} is equalized along another axis than 1; give it as codes", name);
    factor_ = factor.value_or(Tensor());
    grid_ = grid;
  }
}

DType Input::dtype() const {
  return form_.kind == CInput::indices ? int32 : form_.kind == CInput::pcm ? int16 : uint8;
}

std::string Input::describe(const std::string& macro_prefix) const {
  const std::string macro = macro_prefix + "_" + upper_case(name);
  std::string meaning, macros;
  if (form_.kind == CInput::indices) {
    meaning = fmt::format("indices from 0 to {}_MAX", macro);
    macros = fmt::format("#define {}_MAX {}\n", macro, rows_ - 1);
  } else if (!grid_) {
    meaning = "values that the model does not use";
  } else if (form_.kind == CInput::codes) {
    meaning = fmt::format(
        "{}codes from 0 to MAX.\n * The model sees (code - ZERO) * SCALE_MANTISSA * "
        "2^SCALE_EXPONENT, a scale of {}",
        grid_->stride == 2 ? "even " : "", grid_->scale);
    if (factor_.defined()) {
      meaning += fmt::format(",\n * as its input times these factors, of shape {}: {}",
                             to_string(factor_.shape()), listed(factor_.to_vector<double>()));
    }
    macros = fmt::format("#define {0}_MAX {1}\n#define {0}_ZERO {2}\n{3}", macro, grid_->top,
                         grid_->zero, scale_macros(macro, grid_->scale));
  } else {
    const bool pixels = form_.kind == CInput::pixels;
    std::string seen = pixels ? "pixel / 255" : "(sample + 0.5) / 32767.5";
    if (!form_.mean.empty()) seen = fmt::format("({} - {})", seen, listed(form_.mean));
    if (!form_.std.empty()) seen = fmt::format("{} / {}", seen, listed(form_.std));
    if (factor_.defined()) seen += " times its equalization factor";
    meaning = fmt::format("raw {}.\n * The model sees {}, on a grid from {:.4g} to {:.4g}",
                          pixels ? "pixels" : "samples", seen,
                          static_cast<float>(-grid_->zero) * grid_->scale,
                          static_cast<float>(grid_->top - grid_->zero) * grid_->scale);
  }
  return fmt::format("/* {}: {} in row-major order, {}. */\n#define {}_SIZE {}\n{}", name,
                     to_string(shape), meaning, macro, shape.numel(), macros);
}

Tensor Input::random_example(Generator& generator) const {
  int64_t top = iinfo(dtype()).max;
  if (form_.kind == CInput::indices) top = std::min<int64_t>(rows_ - 1, iinfo(model_dtype_).max);
  const int64_t stride = form_.kind == CInput::codes && grid_ ? grid_->stride : 1;
  if (form_.kind == CInput::codes && grid_) top = grid_->top / stride;
  const int64_t bottom = form_.kind == CInput::pcm ? INT16_MIN : 0;
  return (randint(bottom, top + 1, shape, int64, generator) * stride).to(dtype());
}

Tensor Input::to_model(const Tensor& samples) const {
  if (form_.kind == CInput::indices) return samples.to(model_dtype_);
  if (form_.kind == CInput::codes) {
    const Tensor x =
        grid_ ? (samples.to(float32) - grid_->zero) * grid_->scale : samples.to(float32);
    return factor_.defined() ? x / factor_ : x;
  }
  Tensor x =
      form_.kind == CInput::pcm ? nn::pcm_to_float(samples) : nn::convert_image_dtype(samples);
  if (!form_.mean.empty()) x = x - by_channel(form_.mean, x.dim());
  if (!form_.std.empty()) x = x / by_channel(form_.std, x.dim());
  return x;
}

// The library itself converts every possible sample, so the C cannot round differently.
Tensor Input::code_table(const Value& grid) const {
  const Tensor samples = arange(iinfo(dtype()).min, iinfo(dtype()).max + 1).to(dtype());
  Tensor floats = to_model(samples.reshape({1, 1, -1}))[0];
  if (factor_.defined()) floats = floats * factor_.reshape({-1, 1});
  Value table = grid;
  table.shape = floats.shape();
  table.order = {0, 1};
  return integer::compile({"", integer::Quantize{}, {0}, 1}, {Value(), table})({floats}, 1);
}

Buffer Input::read(Unit& unit, const Value& grid) const {
  const Buffer codes = unit.allocate(shape.numel(), uint8);
  if (form_.kind == CInput::codes) {
    unit.use(kernel::read_codes);
    unit.checked_call("read_codes", {std::to_string(grid.top), std::to_string(grid.stride),
                                     std::to_string(shape.numel()), name, unit[codes]});
    return codes;
  }
  Tensor table = code_table(grid);
  const int64_t channels = table.size(0);
  const bool pcm = form_.kind == CInput::pcm;
  if (pcm) {
    std::vector<int32_t> lowest;
    for (int64_t c = 0; c < channels; ++c) {
      const auto row = table[c].to_vector<int32_t>();
      for (int32_t code = 0; code < byte_values; ++code) {
        const auto below = std::lower_bound(row.begin(), row.end(), code) - row.begin();
        lowest.push_back(static_cast<int32_t>(INT16_MIN + below));
      }
    }
    table = tensor(lowest);
  }
  unit.use(pcm ? kernel::read_pcm : kernel::read_pixels);
  unit.call(pcm ? "read_pcm" : "read_pixels",
            {unit.array(pcm ? "lowest" : "tables", table), std::to_string(channels),
             std::to_string(shape.numel() / channels), name, unit[codes]});
  return codes;
}

}  // namespace stepgrad::quant::c
