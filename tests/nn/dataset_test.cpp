#include <stepgrad/nn.hpp>

#include "support/scratch.hpp"
#include "support/testing.hpp"

using namespace stepgrad;
using namespace stepgrad::testing;
using Names = std::vector<std::string>;

namespace {

/// 40 rows, in which `id` counts from 0 and the first 10 are roses.
std::string flowers(const std::function<std::string(int)>& label = {}) {
  std::string text = "id,height,constant,kind\n";
  for (int i = 0; i < 40; ++i) {
    text += std::to_string(i) + "," + std::to_string(1'000'000 + i * i) + ",7," +
            (label    ? label(i)
             : i < 10 ? "rose"
                      : "iris") +
            "\n";
  }
  return text;
}

std::string npy(const Tensor& x) {
  std::string shape = to_string(x.shape());
  const char kind = is_floating_point(x.dtype()) ? 'f' : x.dtype() == uint8 ? 'u' : 'i';
  const std::string header = std::string("{'fortran_order':False,'descr':'<") + kind +
                             std::to_string(element_size(x.dtype())) + "','shape':(" +
                             shape.substr(1, shape.size() - 2) + ",)}";
  const Tensor dense = x.contiguous();
  return std::string("\x93NUMPY\x01\x00", 8) + static_cast<char>(header.size()) + '\0' + header +
         std::string(static_cast<const char*>(dense.raw_data()), dense.nbytes());
}

nn::Dataset of_arrays(const Tensor& x, const Tensor& y, const nn::DatasetOptions& options = {}) {
  const Scratch scratch;
  scratch.write("X.npy", npy(x));
  scratch.write("y.npy", npy(y));
  return nn::load_dataset(scratch.path(""), options);
}

}  // namespace

TEST_CASE("a table is split by a seed, alike in each class, and scaled by its training rows") {
  const Scratch scratch;
  const std::string path = scratch.write("flowers.csv", flowers());
  const nn::Dataset data = nn::load_dataset(path, {.label = {"kind"}});
  CHECK(data.held_out);
  CHECK(data.schema.classes == Names{"iris", "rose"});
  CHECK(data.schema.columns == Names{"id", "height", "constant"});
  REQUIRE(data.notes.size() == 1);
  CHECK_THAT(data.notes[0], mentions("'id' counts the rows"));
  CHECK(data.test.y.numel() == 8);
  CHECK(data.test.y.sum().item() == 2);
  const Tensor ids = cat({data.train.x, data.test.x}).select(1, 0);
  check_equal(sort(ids).values, arange(40.0));
  check_equal(cat({data.train.y, data.test.y}), (ids < 10).to(int64));

  const Tensor scaled = data.schema.scale(data.train.x);
  check_close(scaled.mean(0), zeros({3}), 0, 1e-3);
  check_close(stddev(scaled, 0, {.correction = 0}), tensor({1.0, 1.0, 0.0}), 1e-4);

  manual_seed(5);
  CHECK(equal(nn::load_dataset(path, {.label = {"4"}}).test.x, data.test.x));
  CHECK_FALSE(
      equal(nn::load_dataset(path, {.label = {"kind"}, .split_seed = 1}).test.x, data.test.x));
}

TEST_CASE("labels are classes or values by what they hold") {
  const Scratch scratch;
  const auto load = [&](const std::function<std::string(int)>& label, nn::Task task = {}) {
    return nn::load_dataset(scratch.write("t.csv", flowers(label)),
                            {.label = {"kind"}, .fit = {.task = task}});
  };
  const auto rating = [](int i) { return i % 2 == 0 ? "10" : i % 3 == 0 ? "2.0" : "2"; };
  CHECK(load(rating).schema.classes == Names{"2", "10"});
  CHECK(load(rating, nn::Task::regression).schema.is_regression());
  CHECK(load([](int i) { return i < 9 ? "007" : "7"; }).schema.classes == Names{"007", "7"});

  const nn::Dataset values = load([](int i) { return std::to_string(3 * i + 500); });
  check_close(values.schema.unscale(values.test.y).flatten(),
              (3 * values.test.x.select(1, 0) + 500).to(float64));

  const auto one_gap = [](int i) { return i == 5 ? "n/a" : std::to_string(i % 2); };
  CHECK_THROWS_WITH(load(one_gap), mentions("line 7, column 'kind'") && mentions("'n/a'"));
  const nn::Dataset forced = load(one_gap, nn::Task::classification);
  REQUIRE(forced.notes.size() == 2);  // The second is about `id`.
  CHECK_THAT(forced.notes[0], mentions("line 7") && mentions("'n/a'"));
  CHECK_THAT(load([](int i) { return i < 9 ? "Rose" : "rose"; }).notes.at(0),
             mentions("two classes"));
  const auto gaps = [](int i) { return i < 9 ? "rose" : "NA"; };
  CHECK_THROWS_WITH(load(gaps), mentions("line 11") && mentions("missing label"));
  CHECK(load(gaps, nn::Task::classification).schema.classes == Names{"NA", "rose"});
  CHECK_THROWS_WITH(load([](int) { return "same"; }), mentions("two classes"));
}

TEST_CASE("labels that read alike are one class, in training and later") {
  const Scratch scratch;
  const Names spellings{"the\u0301 vert", "thé vert", "thé\u00a0vert", "thé  vert\u200b", "eau"};
  const std::string text = flowers([&](int i) { return spellings[i % 5]; });
  const nn::Dataset data = nn::load_dataset(scratch.write("t.csv", text), {.label = {"kind"}});
  CHECK(data.schema.classes == Names{"eau", spellings[0]});
  CHECK(data.train.y.sum().item() + data.test.y.sum().item() == 32);
  const std::string later = scratch.write("u.csv", "id,height,constant,kind\n1,2,7,thé\tvert\n");
  check_equal(nn::load_labelled(later, data.schema).y, tensor({1}));
}

TEST_CASE("a last row of totals is pointed out") {
  const Scratch scratch;
  std::string text = "name,size,price\n";
  for (int i = 0; i < 12; ++i) text += "house," + std::to_string(i * i) + ",1.5\n";
  const auto notes = [&](const std::string& last_row) {
    const std::string path = scratch.write("t.csv", text + last_row);
    return nn::load_dataset(path, {.label = {"price"}, .ignore = {"name"}}).notes;
  };
  CHECK_THAT(notes("Total,506,18").at(0), mentions("last row"));
  CHECK(notes("palace,900,18").empty());
}

TEST_CASE("later tables are read by their column names") {
  const Scratch scratch;
  scratch.write("train.csv", flowers());
  scratch.write("test.csv", "kind;constant;note;HEIGHT\nrose;7;tall;2,5\n");
  nn::DatasetOptions options{.label = {"kind"}, .ignore = {"id"}};
  const nn::Dataset data = nn::load_dataset(scratch.path(""), options);
  const Tensor row = tensor({2.5, 7.0}).unsqueeze(0);
  CHECK(data.train.y.numel() == 40);
  check_equal(data.test.x, row);
  check_equal(data.test.y, tensor({1}));
  check_equal(nn::load_inputs(scratch.path("test.csv"), data.schema), row);
  check_equal(nn::load_inputs(Table("rows", "2.5,7"), data.schema), row);
  CHECK_THROWS_WITH(nn::load_inputs(Table("rows", "2.5,7,1"), data.schema),
                    mentions("rows of 3 cells") && mentions("2 inputs"));
  CHECK_THROWS_WITH(Table("rows", "2.5 7"), mentions("separator"));
  CHECK_THROWS_WITH(nn::load_inputs(Table("rows", "height\n1"), data.schema),
                    mentions("'constant'"));

  scratch.write("test.csv", "height,constant,kind\n1,7,tulip\n");
  CHECK_THROWS_WITH(nn::load_labelled(scratch.path(""), data.schema),
                    mentions("line 2") && mentions("'tulip'"));
  options.validation = true;
  CHECK(nn::load_dataset(scratch.path(""), options).train.y.numel() == 32);
}

TEST_CASE("a dataset that is not fully described is refused with the remedy") {
  const Scratch scratch;
  CHECK_THROWS_WITH(nn::load_dataset(scratch.path("")), mentions("x_train.npy"));
  CHECK_THROWS_WITH(nn::load_dataset(scratch.write("a.csv", flowers())), mentions("'height'"));
  CHECK_THROWS_WITH(nn::load_dataset(scratch.write("b.csv", "0,1\n2,3\n4,5\n"), {.label = {"1"}}),
                    mentions("no-header"));
  CHECK_THROWS_WITH(nn::load_dataset(scratch.path("")), mentions("a.csv") && mentions("b.csv"));
  CHECK_THROWS_WITH(nn::load_dataset(scratch.write("x.npy", npy(eye(3)))), mentions("no labels"));
  CHECK_THROWS_WITH(of_arrays(eye(3), arange(4)), mentions("3 examples") && mentions("4 labels"));
  CHECK_THROWS_WITH(of_arrays(1 / tensor({1.0, 0.0, 1.0}), arange(3)), mentions("index 1"));
  CHECK_THROWS_WITH(of_arrays(eye(3), arange(3), {.fit = {.shape = {2, 2}}}), mentions("[2, 2]"));
}

TEST_CASE("images of any dtype become channels-first pixels") {
  manual_seed(0);
  const Tensor images = randint(0, 256, {6, 8, 9, 3}), labels = tensor({0, 1, 2, 0, 1, 2});
  const Scratch scratch;
  scratch.write("x_test.npy", npy(images.to(GENERATE(uint8, int64, float64))));
  scratch.write("y_test.npy", npy(one_hot(labels)));
  const nn::Dataset data =
      of_arrays(images.to(GENERATE(uint8, float32)), labels, {.test = scratch.path("")});
  const Tensor expected = images.permute({0, 3, 1, 2}).to(float32) / 255;
  check_equal(data.schema.scale(data.train.x), expected);
  check_equal(data.schema.scale(data.test.x), expected);
  check_equal(data.test.y, labels);
  CHECK(nn::load_inputs(scratch.write("one.npy", npy(images[0])), data.schema).size(0) == 1);
  CHECK_THROWS_WITH(nn::load_inputs(scratch.write("unit.npy", npy(images / 255.0)), data.schema),
                    mentions("expected pixels"));
  CHECK(of_arrays(images.select(3, 0), labels).schema.shape == Shape{1, 8, 9});
}

TEST_CASE("sounds, tokens and several targets keep their meaning") {
  manual_seed(0);
  const nn::Dataset sounds = of_arrays(randint(-900, 900, {10, 64}, int16), randn({10, 2}));
  CHECK(sounds.schema.scaling == nn::Scaling::pcm);
  CHECK(sounds.schema.outputs() == 2);
  CHECK(stddev(sounds.schema.scale(sounds.train.x)).item() == Approx(1).margin(0.01));

  const Tensor tokens = randint(0, 5, {10, 4});
  const nn::Dataset text = of_arrays(tokens, tokens + 1, {.fit = {.scaling = nn::Scaling::tokens}});
  CHECK(text.schema.vocabulary == 6);
  check_equal(text.train.y, text.schema.scale(text.train.x) + 1);
}
