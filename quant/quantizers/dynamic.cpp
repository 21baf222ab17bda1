#include <stepgrad/core/support/check.hpp>
#include <stepgrad/quant/grid/fake_quantize.hpp>
#include <stepgrad/quant/quantizers/dynamic.hpp>

namespace stepgrad::quant {

DynamicFakeQuantize::DynamicFakeQuantize(const GridSpec& spec, DynamicOptions options)
    : Quantizer(spec), options_(options) {
  STEPGRAD_CHECK(!options.per_row || (!spec.axis && spec.group_size == 0), ValueError,
                 "DynamicFakeQuantize: got per_row with an axis or a group_size; set only one");
}

Grid DynamicFakeQuantize::grid_for(const Tensor& x) const {
  const Unobserved unobserved;
  GridSpec chosen = spec();
  if (options_.per_row && x.dim() >= 2) {
    chosen.axis = 0;
    chosen.group_size = x.dim() > 2 ? x.size(-1) : 0;
  }
  return grid_for_tensor(chosen, x);
}

Grid DynamicFakeQuantize::grid() const {
  throw Error("a dynamic quantizer has a new grid for each tensor; ask for grid_for(x)");
}

Tensor DynamicFakeQuantize::apply(const Tensor& x) { return fake_quantize(x, grid_for(x)); }

}  // namespace stepgrad::quant
