#include <set>
#include <stepgrad/nn.hpp>

#include "support/fixture.hpp"

using namespace stepgrad;
using namespace stepgrad::testing;

namespace {

std::vector<int64_t> one_pass(nn::DataLoader& loader) {
  std::vector<Tensor> labels;
  for (auto [x, y] : loader) labels.push_back(y);
  return cat(labels).to_vector<int64_t>();
}

/// The distinct examples of a batch.
std::set<std::vector<int64_t>> outcomes(const Tensor& batch) {
  std::set<std::vector<int64_t>> found;
  for (int64_t i = 0; i < batch.size(0); ++i) found.insert(batch[i].to_vector<int64_t>());
  return found;
}
using Outcomes = std::set<std::vector<int64_t>>;

}  // namespace

TEST_CASE("a loader hands out every example once, with its own label") {
  const Tensor labels = arange(10), data = stack({labels, -labels}).to(float32).t();
  nn::DataLoader loader(
      data, labels,
      {.batch_size = 4, .shuffle = true, .transform = [](const Tensor& x) { return x * 2; }});
  std::vector<int64_t> sizes;
  std::set<int64_t> seen;
  for (auto [x, y] : loader) {
    sizes.push_back(x.size(0));
    check_equal(x, stack({y, -y}, 1).to(float32) * 2);
    for (const int64_t label : y.to_vector<int64_t>()) seen.insert(label);
  }
  CHECK(sizes == std::vector<int64_t>{4, 4, 2});
  CHECK(seen.size() == 10);
  CHECK(loader.size() == 3);
  nn::DataLoader plain(data, labels, {.batch_size = 4, .drop_last = true});
  CHECK(one_pass(plain) == arange(8).to_vector<int64_t>());
}

TEST_CASE("shuffles differ between passes, and depend only on the loader's seed") {
  const Tensor data = arange(50);
  const nn::DataLoaderOptions options{.batch_size = 7, .shuffle = true, .seed = 1};
  nn::DataLoader a(data, data, options), b(data, data, options);
  const auto first = one_pass(a);
  manual_seed(99);
  CHECK(one_pass(b) == first);
  CHECK(one_pass(a) != first);
  nn::DataLoader c(data, data, {.shuffle = true}), d(data, data, {.shuffle = true});
  CHECK(one_pass(c) != one_pass(d));
}

TEST_CASE("a peek or an inner loop takes nothing from a pass") {
  nn::DataLoader loader(arange(6), arange(6), {.batch_size = 2, .shuffle = true});
  CHECK(loader.begin()->x.size(0) == 2);
  CHECK(loader.epoch() == 0);
  int64_t total = 0;
  for (auto [x, y] : loader) {
    total += sum(y).item<int64_t>();
    CHECK(one_pass(loader).size() == 6);
  }
  CHECK(total == 15);
}

TEST_CASE("a loader refuses data that makes no batches") {
  CHECK_THROWS_WITH(nn::DataLoader(ones({3}), ones({4})), mentions("[3]") && mentions("[4]"));
  CHECK_THROWS_WITH(nn::DataLoader(ones({3}), {}, {.batch_size = 0}), mentions("batch_size"));
  CHECK_THROWS_WITH(nn::DataLoader(ones({3}), {}, {.batch_size = 4, .drop_last = true}),
                    mentions("drop_last"));
}

TEST_CASE("image conversion maps the ends of each range onto each other") {
  const Tensor bytes = arange(256).to(uint8), floats = nn::convert_image_dtype(bytes);
  check_equal(floats, (arange(256).to(float64) / 255).to(float32));
  for (const DType between : {float32, float64, int16, int32, int64})
    check_equal(nn::convert_image_dtype(nn::convert_image_dtype(bytes, between), uint8), bytes);
  check_equal(nn::convert_image_dtype(tensor({255}, uint8), int16), tensor({255 * 128}, int16));
  check_equal(nn::convert_image_dtype(tensor({-0.5, 0.5, 1.0, 2.0}), uint8),
              tensor({0, 127, 255, 255}, uint8));
  check_equal(nn::convert_image_dtype(ones({1}), int16), tensor({32767}, int16));
  check_equal(nn::convert_image_dtype(ones({1}, float64), int32), tensor({2147483647}, int32));
  CHECK_THROWS_AS(nn::convert_image_dtype(floats, int32), TypeError);
  CHECK_THROWS_AS(nn::convert_image_dtype(floats, int64), TypeError);
  CHECK_THROWS_AS(nn::convert_image_dtype(floats.to(float64), int64), TypeError);
}

TEST_CASE("every PCM sample survives the trip through [-1, 1]") {
  const Tensor samples = arange(-32768, 32768).to(int16), waveform = nn::pcm_to_float(samples);
  CHECK(waveform[0].item() == -1);
  CHECK(waveform[-1].item() == 1);
  CHECK(equal(nn::float_to_pcm(waveform), samples));
  check_equal(nn::float_to_pcm(tensor({-3.0, 0.0, 3.0})), tensor({-32768, 0, 32767}, int16));
  CHECK_THROWS_AS(nn::pcm_to_float(waveform), TypeError);
}

TEST_CASE("a random crop is one of the windows of the padded image, alike in all channels") {
  manual_seed(6);
  const Tensor image = arange(1, 13).reshape({2, 2, 3}).to(int16),
               padded = pad(image, {1, 1, 2, 2});
  Outcomes windows;
  for (int top = 0; top <= 3; ++top) {
    for (int left = 0; left <= 3; ++left)
      windows.insert(padded.narrow(1, top, 3).narrow(2, left, 2).to_vector<int64_t>());
  }
  CHECK(outcomes(nn::random_crop(image.expand({300, 2, 2, 3}), {3, 2}, {2, 1})) == windows);
  CHECK_THROWS_WITH(nn::random_crop(image, 4), mentions("does not fit"));
}

TEST_CASE("a random flip mirrors a share of the examples") {
  manual_seed(7);
  const Tensor batch = arange(6).reshape({2, 3}).expand({1000, 2, 3});
  const Tensor flipped = nn::random_horizontal_flip(batch, 0.2);
  CHECK(outcomes(flipped) == Outcomes{{0, 1, 2, 3, 4, 5}, {2, 1, 0, 5, 4, 3}});
  CHECK(sum(flipped[{Slice{}, 0, 0}] == 2).item() == Approx(200).margin(45));
  CHECK_THROWS_WITH(nn::random_horizontal_flip(ones({2, 2}).requires_grad_()), mentions("detach"));
}

TEST_CASE("a random time shift keeps within its bounds, in every unit") {
  manual_seed(8);
  const Tensor batch = tensor({1.0, 2.0, 3.0, 4.0}).expand({100, 1, 4});
  const auto shifted = [&](const nn::TimeShiftOptions& options) {
    return outcomes(nn::random_time_shift(batch, options));
  };
  CHECK(shifted({.min_shift = -0.25, .max_shift = 0.25}) ==
        Outcomes{{2, 3, 4, 1}, {1, 2, 3, 4}, {4, 1, 2, 3}});
  CHECK(shifted({1, 2, nn::ShiftUnit::samples, 0, false}) == Outcomes{{0, 1, 2, 3}, {0, 0, 1, 2}});
  CHECK(shifted({-0.5, -0.5, nn::ShiftUnit::seconds, 6, false}) == Outcomes{{4, 0, 0, 0}});
  CHECK_THROWS_WITH(shifted({.unit = nn::ShiftUnit::seconds}), mentions("sample_rate"));
  CHECK_THROWS_WITH(shifted({.max_shift = 100}), mentions("unit"));
  CHECK_THROWS_WITH(shifted({.min_shift = 0.6}), mentions("min_shift"));
}
