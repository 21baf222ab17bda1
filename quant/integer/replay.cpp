#include <map>
#include <stepgrad/core.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/quant/formats/format.hpp>
#include <stepgrad/quant/grid/fake_quantize.hpp>
#include <stepgrad/quant/integer/replay.hpp>
#include <stepgrad/quant/quantizers/dynamic.hpp>

namespace stepgrad::quant::integer {
namespace {

struct Recorded : Attributes {
  const std::vector<Tensor>& inputs;
  const Shape& result;

  Tensor x(size_t i = 0) const { return i < inputs.size() ? inputs[i] : Tensor(); }
  bool flag(std::string_view name) const { return integer(name) != 0; }
  std::optional<int64_t> dim() const {
    return has("dim") ? std::optional(integer("dim")) : std::nullopt;
  }
  Shape last_axes() const {
    return x().shape().slice(wrap_axis("norm", -integer("axes"), x().dim()), x().dim());
  }
};

using Call = const Recorded&;

template <Tensor (*function)(const Tensor&)>
Tensor unary(Call c) {
  return function(c.x());
}
template <Tensor (*function)(const Operand&, const Operand&)>
Tensor binary(Call c) {
  return function(c.x(), c.x(1));
}
template <Tensor (*function)(const Tensor&, const Dims&, bool)>
Tensor reduction(Call c) {
  return function(c.x(), c.shape("dims"), c.flag("keepdim"));
}
template <Pool kind>
Tensor pooled(Call c) {
  const Pooling pooling = pooling_of(c);
  if (pooling.kernel_size.empty())
    return adaptive_pool(kind, c.x().dim() - 2, c.x(), c.shape("output_size"));
  return pool(kind, c.x().dim() - 2, c.x(), pooling.kernel_size, pooling.options);
}

Tensor padded(Call c) {
  static constexpr std::array modes{"constant", "reflect", "replicate", "circular"};
  return pad(c.x(), c.shape("pad"), modes[wrap_axis("pad", c.integer("mode"), modes.size())],
             c.real("value"));
}

Tensor attention(Call c) {
  return scaled_dot_product_attention(c.x(), c.x(1), c.x(2),
                                      {c.x(3), 0, c.flag("is_causal"), c.real("scale")});
}

const std::map<std::string, Tensor (*)(Call), std::less<>>& known_ops() {
  static const std::map<std::string, Tensor (*)(Call), std::less<>> ops{
      {"abs", unary<abs>},
      {"ceil", unary<ceil>},
      {"cos", unary<cos>},
      {"erf", unary<erf>},
      {"exp", unary<exp>},
      {"floor", unary<floor>},
      {"log", unary<log>},
      {"log1p", unary<log1p>},
      {"log2", unary<log2>},
      {"logical_not", unary<logical_not>},
      {"neg", [](Call c) { return -c.x(); }},
      {"reciprocal", unary<reciprocal>},
      {"relu", unary<relu>},
      {"round", unary<round>},
      {"rsqrt", unary<rsqrt>},
      {"sigmoid", unary<sigmoid>},
      {"sign", unary<sign>},
      {"silu", unary<silu>},
      {"sin", unary<sin>},
      {"sqrt", unary<sqrt>},
      {"square", unary<square>},
      {"tanh", unary<tanh>},
      {"trunc", unary<trunc>},
      {"gelu", [](Call c) { return gelu(c.x(), c.flag("approximate") ? "tanh" : "none"); }},
      {"leaky_relu", [](Call c) { return leaky_relu(c.x(), c.real("negative_slope")); }},
      {"softplus", [](Call c) { return softplus(c.x(), c.real("beta"), c.real("threshold")); }},
      {"hardtanh", [](Call c) { return hardtanh(c.x(), c.real("min"), c.real("max")); }},
      {"clamp",
       [](Call c) {
         return c.has("min") ? clamp(c.x(), c.real("min"), c.real("max"))
                             : clamp(c.x(), c.x(1), c.x(2));
       }},

      {"add", [](Call c) { return c.x() + c.x(1); }},
      {"sub", [](Call c) { return c.x() - c.x(1); }},
      {"mul", [](Call c) { return c.x() * c.x(1); }},
      {"div", [](Call c) { return c.x() / c.x(1); }},
      {"pow", binary<pow>},
      {"maximum", binary<maximum>},
      {"minimum", binary<minimum>},
      {"eq", [](Call c) { return c.x() == c.x(1); }},
      {"ne", [](Call c) { return c.x() != c.x(1); }},
      {"lt", [](Call c) { return c.x() < c.x(1); }},
      {"le", [](Call c) { return c.x() <= c.x(1); }},
      {"gt", [](Call c) { return c.x() > c.x(1); }},
      {"ge", [](Call c) { return c.x() >= c.x(1); }},
      {"logical_and", binary<logical_and>},
      {"logical_or", binary<logical_or>},
      {"where", [](Call c) { return where(c.x(), c.x(1), c.x(2)); }},
      {"masked_fill", [](Call c) { return masked_fill(c.x(), c.x(1), c.real("value")); }},

      {"sum", reduction<sum>},
      {"mean", reduction<mean>},
      {"amax", reduction<amax>},
      {"amin", reduction<amin>},
      {"prod", reduction<prod>},
      {"logsumexp", reduction<logsumexp>},
      {"norm", [](Call c) { return norm(c.x(), c.real("p"), c.shape("dims"), c.flag("keepdim")); }},
      {"var",
       [](Call c) {
         return var(c.x(), c.shape("dims"), {c.real("correction"), c.flag("keepdim")});
       }},
      {"std",
       [](Call c) {
         return stddev(c.x(), c.shape("dims"), {c.real("correction"), c.flag("keepdim")});
       }},
      {"argmax", [](Call c) { return argmax(c.x(), c.dim(), c.flag("keepdim")); }},
      {"argmin", [](Call c) { return argmin(c.x(), c.dim(), c.flag("keepdim")); }},
      {"argsort", [](Call c) { return argsort(c.x(), c.integer("dim"), c.flag("descending")); }},
      {"topk",
       [](Call c) {
         return topk(c.x(), c.integer("k"), c.integer("dim"), c.flag("largest")).indices;
       }},
      {"tril", [](Call c) { return tril(c.x(), c.integer("diagonal")); }},
      {"triu", [](Call c) { return triu(c.x(), c.integer("diagonal")); }},
      {"cumsum", [](Call c) { return cumsum(c.x(), c.integer("dim")); }},
      {"softmax", [](Call c) { return softmax(c.x(), c.integer("dim")); }},
      {"log_softmax", [](Call c) { return log_softmax(c.x(), c.integer("dim")); }},

      {"reshape", [](Call c) { return c.x().reshape(c.result); }},
      {"expand", [](Call c) { return c.x().expand(c.result); }},
      {"permute", [](Call c) { return c.x().permute(c.shape("dims")); }},
      {"slice",
       [](Call c) {
         return c.x().slice(c.integer("dim"),
                            {c.integer("start"), c.integer("stop"), c.integer("step")});
       }},
      {"contiguous",
       [](Call c) {
         return c.x().contiguous(c.flag("channels_last") ? MemoryFormat::channels_last
                                                         : MemoryFormat::contiguous);
       }},
      {"clone", [](Call c) { return c.x().clone(); }},
      {"detach", [](Call c) { return c.x(); }},
      {"dropout", [](Call c) { return c.x(); }},
      {"straight_through", [](Call c) { return c.x(1); }},
      {"to",
       [](Call c) { return c.x().to(static_cast<DType>(wrap_axis("to", c.integer("dtype"), 8))); }},
      {"cat", [](Call c) { return cat(c.inputs, c.integer("dim")); }},

      {"pad", padded},
      {"flip", [](Call c) { return flip(c.x(), c.shape("dims")); }},
      {"roll", [](Call c) { return roll(c.x(), c.shape("shifts"), c.shape("dims")); }},
      {"gather", [](Call c) { return gather(c.x(), c.integer("dim"), c.x(1)); }},
      {"index_select", [](Call c) { return index_select(c.x(), c.integer("dim"), c.x(1)); }},
      {"one_hot", [](Call c) { return one_hot(c.x(), c.result.back()); }},

      {"embedding", [](Call c) { return embedding(c.x(), c.x(1)); }},
      {"linear", [](Call c) { return linear(c.x(), c.x(1), c.x(2)); }},
      {"matmul", [](Call c) { return matmul(c.x(), c.x(1)); }},
      {"convolution",
       [](Call c) {
         return convolution(c.x(), c.x(1), c.x(2), convolution_options(c), c.flag("transposed"));
       }},
      {"max_pool", pooled<Pool::max>},
      {"adaptive_max_pool", pooled<Pool::max>},
      {"avg_pool", pooled<Pool::avg>},
      {"adaptive_avg_pool", pooled<Pool::avg>},
      {"batch_norm",
       [](Call c) {
         return c.flag("training")
                    ? batch_norm(c.x(), {}, {}, c.x(1), c.x(2), true, 0, c.real("eps"))
                    : batch_norm(c.x(), c.x(3), c.x(4), c.x(1), c.x(2), false, 0, c.real("eps"));
       }},
      {"layer_norm",
       [](Call c) { return layer_norm(c.x(), c.last_axes(), c.x(1), c.x(2), c.real("eps")); }},
      {"rms_norm", [](Call c) { return rms_norm(c.x(), c.last_axes(), c.x(1), c.real("eps")); }},
      {"group_norm",
       [](Call c) {
         return group_norm(c.x(), c.integer("groups"), c.x(1), c.x(2), c.real("eps"));
       }},
      {"instance_norm", [](Call c) { return instance_norm(c.x(), c.x(1), c.x(2), c.real("eps")); }},
      {"scaled_dot_product_attention", attention},
      {"round_to_format", [](Call c) { return round_to_format(c.x(), c.x(1), c); }},
      {"dynamic_fake_quantize", [](Call c) { return dynamic_fake_quantize(c.x(), c); }},
      {"fake_quantize",
       [](Call c) {
         return fake_quantize(c.x(), grid_of(c, c.x(1), c.x(2)), {.refuse_nan = true});
       }},
  };
  return ops;
}

}  // namespace

bool can_replay(const std::string& name) { return known_ops().contains(name); }

Tensor replay(const std::string& name, const std::vector<Tensor>& inputs,
              const Attributes& attributes, const Shape& shape) {
  STEPGRAD_CHECK(can_replay(name), ValueError, "the op '{}' cannot be run by name", name);
  return known_ops().at(name)({attributes, inputs, shape});
}

ConvOptions convolution_options(const Attributes& attributes) {
  return {attributes.shape("stride"), attributes.shape("padding"),
          attributes.shape("output_padding"), attributes.shape("dilation"),
          attributes.integer("groups")};
}

Pooling pooling_of(const Attributes& attributes) {
  if (!attributes.has("kernel_size")) return {};
  return {attributes.shape("kernel_size"),
          {attributes.shape("stride"), attributes.shape("padding"), attributes.shape("dilation"),
           attributes.integer("ceil_mode") != 0, attributes.integer("count_include_pad") != 0}};
}

}  // namespace stepgrad::quant::integer
