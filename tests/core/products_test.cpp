// Float and integer products against the sums that define them.

#include "support/trials.hpp"

using namespace stepgrad;
using namespace stepgrad::testing;

namespace {

/// A convolution, or a Linear if it has no spatial axes.
struct Problem {
  Shape x, weight;
  ConvOptions options{};
  bool transposed = false;

  int axes() const { return x.size() - 2; }
  int64_t channels() const { return transposed ? weight[1] * options.groups : weight[0]; }
  int64_t along(const Sizes& sizes, int axis) const { return sizes[sizes.size() == 1 ? 0 : axis]; }
  Shape output() const {
    Shape shape{x[0], channels()};
    for (int a = 0; a < axes(); ++a) {
      const int64_t lost =
          along(options.dilation, a) * (weight[a + 2] - 1) - 2 * along(options.padding, a);
      const int64_t last = x[a + 2] - 1, stride = along(options.stride, a);
      shape.push_back(transposed    ? last * stride + lost + along(options.output_padding, a) + 1
                      : last < lost ? 0
                                    : (last - lost) / stride + 1);
    }
    return shape;
  }
  Tensor operator()(const Inputs& in) const {
    return axes() == 0 ? linear(in[0], in[1], in[2])
                       : convolution(in[0], in[1], in[2], options, transposed);
  }
  std::string describe() const {
    return to_string(x) + (transposed ? " transposed " : " by ") + to_string(weight) + " stride " +
           to_string(options.stride) + " padding " + to_string(options.padding) + " dilation " +
           to_string(options.dilation);
  }
};

struct Meeting {
  int64_t input, tap, output;
};

/// Which input pixel meets which tap at which output pixel.
std::vector<Meeting> meetings(const Problem& p) {
  const Shape y = p.output();
  std::vector<Meeting> all{{0, 0, 0}};
  for (int a = 0; a < p.axes(); ++a) {
    const int64_t inputs = p.x[a + 2], taps = p.weight[a + 2], outputs = y[a + 2];
    std::vector<Meeting> wider;
    for (int64_t i = 0; i < (p.transposed ? inputs : outputs); ++i) {
      for (int64_t t = 0; t < taps; ++t) {
        const int64_t j = i * p.along(p.options.stride, a) + t * p.along(p.options.dilation, a) -
                          p.along(p.options.padding, a);
        if (j < 0 || j >= (p.transposed ? outputs : inputs)) continue;
        for (const Meeting& m : all) {
          wider.push_back({m.input * inputs + (p.transposed ? i : j), m.tap * taps + t,
                           m.output * outputs + (p.transposed ? j : i)});
        }
      }
    }
    all = wider;
  }
  return all;
}

/// The result and the three gradients, term by term in float64.
Inputs by_definition(const Problem& p, const Inputs& in) {
  const Shape shape = p.output();
  Inputs out{zeros(shape, float64), zeros(p.x, float64), zeros(p.weight, float64),
             zeros({p.channels()}, float64)};
  const auto xs = in[0].to_vector<double>(), ws = in[1].to_vector<double>();
  const auto bias = in[2].to_vector<double>(), gs = upstream_for(out[0]).to_vector<double>();
  const double *x = xs.data(), *w = ws.data(), *g = gs.data();
  double *y = out[0].mutable_data<double>(), *dx = out[1].mutable_data<double>();
  double *dw = out[2].mutable_data<double>(), *db = out[3].mutable_data<double>();
  const auto pixels = [](const Shape& s) { return s.slice(2, s.size()).numel(); };
  const int64_t in_pixels = pixels(p.x), taps = pixels(p.weight), out_pixels = pixels(shape);
  const int64_t ins = p.x[1] / p.options.groups, outs = shape[1] / p.options.groups;
  const auto all = meetings(p);
  const Meeting *first = all.data(), *last = first + all.size();
  for (int64_t row = 0; row < shape[0] * shape[1]; ++row) {
    const int64_t n = row / shape[1], o = row % shape[1], y0 = row * out_pixels;
    for (int64_t i = y0; i < y0 + out_pixels; ++i) {
      y[i] = bias[o];
      db[o] += g[i];
    }
    for (int64_t k = 0, c = o / outs * ins, image = n * p.x[1]; k < ins; ++k, ++c) {
      const int64_t x0 = (image + c) * in_pixels;
      const int64_t w0 = (p.transposed ? c * outs + o % outs : o * ins + k) * taps;
      for (const Meeting* m = first; m != last; ++m) {
        y[y0 + m->output] += x[x0 + m->input] * w[w0 + m->tap];
        dx[x0 + m->input] += g[y0 + m->output] * w[w0 + m->tap];
        dw[w0 + m->tap] += g[y0 + m->output] * x[x0 + m->input];
      }
    }
  }
  return out;
}

Problem random_problem() {
  const int axes = static_cast<int>(pick(0, 3));
  const bool transposed = axes > 0 && pick(0, 2) == 0, depthwise = axes > 0 && pick(0, 3) == 0;
  const int64_t groups = depthwise ? pick(2, 19) : axes > 0 && pick(0, 2) == 0 ? pick(2, 3) : 1;
  const int64_t most = axes == 0 ? 70 : 20 / axes;
  const int64_t ins = depthwise ? 1 : pick(1, most), outs = depthwise ? 1 : pick(1, most);
  Problem p{{pick(1, axes == 0 ? 20 : 3), ins * groups},
            transposed ? Shape{ins * groups, outs} : Shape{outs * groups, ins},
            {{}, {}, {}, {}, groups},
            transposed};
  for (int a = 0; a < axes; ++a) {
    p.x.push_back(pick(1, 13 / axes));
    p.weight.push_back(pick(1, 5 - axes));
    p.options.stride.push_back(pick(1, 3));
    p.options.padding.push_back(pick(0, 2));
    p.options.dilation.push_back(pick(1, 3));
    const int64_t limit = transposed ? std::max(p.options.stride[a], p.options.dilation[a]) : 1;
    p.options.output_padding.push_back(pick(0, limit - 1));
  }
  if (axes == 0) p.options = {};
  const Shape y = p.output();
  return *std::min_element(y.begin(), y.end()) > 0 ? p : random_problem();
}

/// Sizes beyond each blocking threshold: wide, deep, split along the depth, and tall.
std::vector<Problem> large_problems() {
  return {{{101, 7}, {403, 7}},
          {{13, 601}, {35, 601}},
          {{3, 4500}, {19, 4500}},
          {{4200, 5}, {7, 5}},
          {{7, 210}, {256, 210}},
          {{2, 70, 5, 5}, {18, 70, 3, 3}, {.padding = 1}},
          {{8, 4, 24, 23}, {6, 2, 3, 3}, {.padding = 1, .groups = 2}},
          {{5, 11, 20, 21}, {11, 1, 4, 4}, {.padding = 1, .groups = 11}},
          {{2, 150, 4, 3}, {150, 5, 4, 4}, {.stride = 2, .padding = 1}, true}};
}

void check_floats(const Problem& p) {
  INFO(p.describe());
  const Inputs in{arranged_somehow(randn(p.x)), arranged_somehow(randn(p.weight)),
                  arranged_somehow(randn({p.channels()}))};
  const Inputs expected = by_definition(p, in);
  const Inputs doubles{in[0].to(float64), in[1].to(float64), in[2].to(float64)};
  on_every_isa([&] {
    check_all_close(value_and_gradients(p, in), expected, 1e-5);
    check_all_close(value_and_gradients(p, doubles), expected, 1e-12);
  });
}

/// With powers of two as scales, so that float64 gives the exact sums.
Codes random_codes(const Shape& shape, int bits, std::optional<int> axis = {}) {
  const int top = (1 << bits) - 1;
  const bool saturated = pick(0, 3) == 0, centered = pick(0, 1) == 0;
  Codes codes{
      arranged_somehow(randint(saturated ? top : 0, top + 1, shape, uint8)), {}, {}, axis, top};
  for (int64_t c = 0; c < (axis ? shape[*axis] : 1); ++c) {
    codes.scale.push_back(1.F / static_cast<float>(1 << pick(0, 3)));
    codes.zero.push_back(centered ? (top + 1) / 2 : static_cast<int32_t>(pick(0, top)));
  }
  return codes;
}

void check_codes(const Problem& p, int x_bits, int weight_bits) {
  INFO(p.describe() << " at " << x_bits << " and " << weight_bits << " bits");
  const auto axis = pick(0, 1) == 0 ? std::optional<int>(p.transposed ? 1 : 0) : std::nullopt;
  const Codes x = random_codes(p.x, x_bits), weight = random_codes(p.weight, weight_bits, axis);
  const Tensor bias = zeros({p.channels()});
  const Inputs expected = by_definition(p, {decode(x), decode(weight), bias});
  on_every_isa([&] {
    const Inputs actual = value_and_gradients(p, {from_codes(x), from_codes(weight), bias});
    check_equal(actual[0], expected[0].to(float32));
    check_all_close(actual, expected, 2e-5);
  });
}

Tensor coded(const Shape& shape, int byte, int32_t zero) {
  return from_codes({full(shape, byte, uint8), {1}, {zero}, {}});
}

}  // namespace

TEST_CASE("float products equal their definition on random geometries") {
  manual_seed(1);
  for (int trial = 0; trial < 200; ++trial) check_floats(random_problem());
}

TEST_CASE("products of codes are exact on random geometries, widths and zero points") {
  manual_seed(2);
  for (int trial = 0; trial < 256; ++trial)
    check_codes(random_problem(), 1 + trial % 8, 1 + trial / 8 % 8);
}

TEST_CASE("products stay right beyond the blocking thresholds") {
  manual_seed(3);
  for (const Problem& p : large_problems()) {
    check_floats(p);
    for (const int bits : {4, 5, 8}) check_codes(p, bits, bits);
  }
}

TEST_CASE(
    "3x3 convolutions with many channels, and transposed ones to few, equal their definition") {
  manual_seed(6);
  const std::vector<Problem> problems{
      {{2, 32, 7, 9}, {17, 32, 3, 3}, {.padding = 1}},
      {{1, 16, 6, 31}, {70, 16, 3, 3}},
      {{3, 19, 4, 4}, {16, 19, 3, 3}, {.padding = {3, 2}}},
      {{0, 32, 6, 6}, {16, 32, 3, 3}},
      {{2, 32, 5, 6}, {32, 21, 3, 3}, {.padding = {0, 1}}, true},
      {{1, 32, 9, 8}, {32, 16, 3, 3}, {.padding = 3}, true},
      {{5, 32, 17, 16}, {16, 32, 3, 3}, {.padding = 1}},
      {{3, 1, 11, 10}, {9, 1, 4, 3}, {.stride = 2, .padding = {2, 1}}},
      {{2, 9, 5}, {9, 3, 4}, {.stride = 3, .padding = 1, .output_padding = 2, .dilation = 2}, true},
      {{2, 8, 3, 2}, {8, 2, 2, 2}, {.output_padding = 1, .dilation = 2}, true}};
  for (const Problem& p : problems) {
    check_floats(p);
    check_codes(p, 8, 8);
    check_codes(p, 7, 8);
  }
  on_every_isa([] {  // The transforms of the largest codes must fit 16 bits.
    const Tensor y = conv2d(coded({1, 32, 6, 6}, 255, 0), coded({16, 32, 3, 3}, 0, 255));
    check_equal(y, full({1, 16, 4, 4}, -65025.0 * 32 * 9));
  });
}

TEST_CASE("the largest codes never saturate a sum") {
  on_every_isa([] {
    CHECK(linear(coded({1, 2}, 255, 0), coded({1, 2}, 255, 128)).item() == 64770);
    for (int x_bits = 1; x_bits <= 8; ++x_bits) {
      for (int bits = 2; bits <= 8; ++bits) {
        const int x_top = (1 << x_bits) - 1, top = (1 << bits) - 1, zero = (top + 1) / 2;
        const Tensor x = from_codes({full({1, 2500}, x_top, uint8), {1}, {0}, {}, x_top});
        for (const int byte : {0, top}) {
          const Tensor w = from_codes({full({1, 2500}, byte, uint8), {1}, {zero}, {}, top});
          CHECK(linear(x, w).item<float>() == static_cast<float>(2500 * x_top * (byte - zero)));
        }
      }
    }
  });
}

TEST_CASE("padding around codes is real zero") {
  on_every_isa([] {
    const Tensor y =
        conv2d(coded({1, 1, 1, 1}, 11, 10), coded({1, 1, 3, 3}, 1, 0), {}, {.padding = 1});
    CHECK(y.item() == 1);
  });
}

TEST_CASE("sums too deep for int32 or float32 are still right") {
  on_every_isa([] {
    for (const int64_t depth : {33'025, 33'026, 70'000}) {
      const double y = linear(coded({1, depth}, 255, 0), coded({1, depth}, 255, 0)).item();
      CHECK(y == Approx(65025.0 * static_cast<double>(depth)).epsilon(1e-5));
    }
    const Tensor y =
        conv1d(coded({1, 2, 999}, 255, 0), coded({2, 1, 999}, 255, 0), {}, {.groups = 2});
    check_equal(y, full({1, 2, 1}, 65025.0 * 999));
  });
}

TEST_CASE("views of codes, stacks, and scales along the depth multiply as their values do") {
  manual_seed(4);
  const Tensor a = from_codes(random_codes({2, 3, 6}, 4));
  const Tensor b = from_codes(random_codes({2, 6, 6}, 4));
  const Tensor rows = from_codes(random_codes({6, 6}, 4, 0));
  const std::vector<Inputs> pairs{{a, b},
                                  {a[1], b.transpose(1, 2)},
                                  {a.narrow(2, 1, 4), b[1].narrow(0, 2, 4)},
                                  {a[0][0].expand({5, 6}), b[0]},
                                  {a.narrow(1, 0, 0), b[0]},
                                  {a, rows},
                                  {a, rows.t()},
                                  {rows, b},
                                  {a, rows.narrow(0, 1, 3).t()},
                                  {a, rows.reshape({3, 12}).reshape({6, 6}).t()}};
  for (const Inputs& pair : pairs) {
    const Tensor expected = matmul(pair[0].to(float64), pair[1].to(float64));
    on_every_isa([&] { check_equal(matmul(pair[0], pair[1]), expected.to(float32)); });
  }
}

TEST_CASE("writing to a coded tensor drops its codes") {
  const Tensor x = coded({1, 2}, 3, 0), view = x[0];
  REQUIRE(codes_of(view));
  view[0].fill_(0.5);
  CHECK_FALSE(codes_of(x));
  CHECK(linear(x, coded({1, 2}, 2, 0)).item() == 7);
}

TEST_CASE("products give the same bits on 1, 2 and 4 threads") {
  manual_seed(5);
  const std::vector<Problem> problems{
      {{67, 700}, {210, 700}},
      {{9, 9000}, {40, 9000}},
      {{9, 16, 23, 23}, {24, 16, 3, 3}, {.padding = 1}},
      {{9, 32, 13, 13}, {32, 32, 3, 3}, {.padding = 1}},
      {{9, 1, 28, 28}, {32, 1, 3, 3}, {.padding = 1}},
      {{9, 40, 23, 23}, {40, 1, 3, 3}, {.padding = 1, .groups = 40}},
      {{9, 32, 13, 13}, {32, 8, 4, 4}, {.stride = 2, .groups = 2}, true}};
  for (const Problem& p : problems) {
    INFO(p.describe());
    const Tensor bias = randn({p.channels()});
    for (const Inputs& in :
         {Inputs{randn(p.x), randn(p.weight), bias},
          Inputs{from_codes(random_codes(p.x, 4)), from_codes(random_codes(p.weight, 4)), bias}}) {
      check_same_bits_on_any_threads([&] { return value_and_gradients(p, in); });
    }
  }
  const Inputs stacks{randn({7, 65, 90}), randn({7, 90, 70})};
  check_same_bits_on_any_threads([&] {
    return value_and_gradients([](const Inputs& x) { return matmul(x[0], x[1]); }, stacks);
  });
}
