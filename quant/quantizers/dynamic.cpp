#include <stepgrad/core/autograd/op.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/quant/grid/fake_quantize.hpp>
#include <stepgrad/quant/quantizers/dynamic.hpp>

namespace stepgrad::quant {

DynamicFakeQuantize::DynamicFakeQuantize(const GridSpec& spec, DynamicOptions options)
    : Quantizer(spec), options_(options) {
  STEPGRAD_CHECK(!options.per_row || (!spec.axis && spec.group_size == 0), ValueError,
                 "DynamicFakeQuantize: got per_row with an axis or a group_size; set only one");
  attributes_ = {{"scheme", static_cast<int>(spec.scheme)},
                 {"quant_min", spec.range().min},
                 {"quant_max", spec.range().max},
                 {"group_size", spec.group_size},
                 {"per_row", options.per_row ? 1 : 0}};
  if (spec.code_stride != 1) attributes_.push_back({"code_stride", spec.code_stride});
  if (spec.axis) attributes_.push_back({"axis", *spec.axis});
}

Grid DynamicFakeQuantize::grid_for(const Tensor& x) const { return dynamic_grid(x, attributes_); }

Grid DynamicFakeQuantize::grid() const {
  throw Error("a dynamic quantizer has a new grid for each tensor; ask for grid_for(x)");
}

Tensor DynamicFakeQuantize::apply(const Tensor& x) { return dynamic_fake_quantize(x, attributes_); }

Tensor dynamic_fake_quantize(const Tensor& x, const Attributes& attributes) {
  Op op("dynamic_fake_quantize", {x}, attributes);
  return op.finish(fake_quantize(x, dynamic_grid(x, attributes)));
}

Grid dynamic_grid(const Tensor& x, const Attributes& attributes) {
  const Unobserved unobserved;
  GridSpec spec{.scheme = static_cast<Scheme>(attributes.integer("scheme")),
                .quant_min = attributes.integer("quant_min"),
                .quant_max = attributes.integer("quant_max"),
                .group_size = attributes.integer("group_size")};
  if (attributes.has("code_stride")) spec.code_stride = attributes.integer("code_stride");
  if (attributes.has("axis")) spec.axis = attributes.integer("axis");
  if (attributes.integer("per_row") != 0 && x.dim() >= 2) {
    spec.axis = 0;
    spec.group_size = x.dim() > 2 ? x.size(-1) : 0;
  }
  return grid_for_tensor(spec, x);
}

}  // namespace stepgrad::quant
