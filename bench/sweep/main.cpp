// Our side of the sweep: answers each case, a line of JSON from sweep_run.py, with its times.
#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>

#include "../stopwatch.hpp"
#include "subjects.hpp"

namespace bench {
namespace {

using namespace stepgrad;
using Json = nlohmann::json;

constexpr int64_t input_spacing = 100'003;

/// Values in [0, 1), from a file of random words.
Tensor read_pool(const char* path) {
  std::ifstream file(path, std::ios::binary | std::ios::ate);
  if (!file) throw ValueError(std::string("cannot read ") + path);
  const Tensor words = empty({file.tellg() / 4}, int32);
  auto* word = words.mutable_data<int32_t>();
  file.seekg(0).read(reinterpret_cast<char*>(word), words.nbytes());
  for (int64_t i = words.numel() - 1; i >= 0; --i) word[i] &= 0xFFFFFF;
  return words / 0x1p24;
}

Shape shape_of(const Json& list) {
  const auto sizes = list.get<std::vector<int64_t>>();
  return {sizes.begin(), sizes.end()};
}

/// See `Input` in sweep_shapes.py.
Tensor make_input(const Tensor& pool, int64_t position, const Json& spec) {
  const Shape stored = shape_of(spec.at("stored"));
  const Tensor units = pool.narrow(0, position * input_spacing, stored.numel());
  const double low = spec.at("low"), high = spec.at("high");
  Tensor x = units * (high - low) + low;
  if (spec.at("values") == "index") x = x.to(int64);
  if (spec.at("values") == "mask") x = units < 0.5;
  if (spec.at("values") == "sign") x = where(units < 0.5, 1.0, -1.0);
  x = x.reshape(stored).slice(-1, {0, spec.at("stop").get<int64_t>(), spec.at("step")});
  return x.permute(shape_of(spec.at("axes"))).detach().requires_grad_(spec.at("grad"));
}

Subject make_subject(const std::string& name, Inputs x, Integers n) {
  static const OpTable ops = op_table();
  static const SubjectTable subjects = subject_table();
  for (const std::string& key : {name, name.substr(0, name.find('/'))}) {
    if (subjects.contains(key)) return subjects.at(key)(x, n);
    if (ops.contains(key)) return {[&x, n, op = ops.at(key)] { return op(x, n); }};
  }
  throw ValueError("the sweep has no call for '" + name + "'; add one in bench/sweep");
}

/// One number that depends on every element and its place.
Json summary(const Tensor& pool, const Tensor& x) {
  const Tensor values = x.detach().flatten().to(float32);
  return {{"shape", std::vector(x.shape().begin(), x.shape().end())},
          {"digest", mean(abs(values) * pool.narrow(0, 0, x.numel())).item()}};
}

/// Values may be deferred until they are read.
void force(const Tensor& x) {
  if (x.defined()) x.raw_data();
}

Json run(const Tensor& pool, const Json& request) {
  std::vector<Tensor> inputs;
  for (const Json& spec : request.at("inputs")) {
    inputs.push_back(make_input(pool, std::ssize(inputs), spec));
  }
  const Subject subject =
      make_subject(request.at("name"), inputs, shape_of(request.at("integers")));
  std::vector<Tensor> leaves = inputs;
  leaves.insert(leaves.end(), subject.parameters.begin(), subject.parameters.end());

  Json answer;
  Tensor y = subject.call();
  Tensor gradient;
  if (y.defined()) answer["result"] = summary(pool, y);
  if (y.defined() && y.requires_grad()) {
    gradient = empty_like(y).copy_(pool.narrow(0, -y.numel(), y.numel()).reshape(y.shape()) + 0.5);
    y.backward(gradient);
    for (const Tensor& x : inputs) {
      if (x.grad().defined()) answer.emplace("gradient", summary(pool, x.grad()));
    }
  }

  Stopwatch forward, backward;
  const double seconds = request.at("seconds");
  for (const Deadline deadline(seconds); !deadline.passed(forward.runs());) {
    y = {};
    for (const Tensor& leaf : leaves) leaf.set_grad({});
    forward.time([&] { force(y = subject.call()); });
    if (!gradient.defined()) continue;
    backward.time([&] {
      y.backward(gradient);
      for (const Tensor& leaf : leaves) force(leaf.grad());
    });
  }
  answer["forward"] = forward.median();
  if (gradient.defined()) answer["backward"] = backward.median();
  return answer;
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) try {
  if (argc != 3) throw stepgrad::ValueError("`bench/compare.py --sweep` runs this program");
  stepgrad::set_num_threads(std::stoi(argv[2]));
  const stepgrad::Tensor pool = bench::read_pool(argv[1]);
  std::cout << "{}" << std::endl;
  for (std::string line; std::getline(std::cin, line);) {
    std::cout << bench::run(pool, bench::Json::parse(line)) << std::endl;
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "stepgrad-sweep: %s\n", error.what());
  return 1;
}
