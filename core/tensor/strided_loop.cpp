#include <algorithm>
#include <stepgrad/core/support/parallel.hpp>
#include <stepgrad/core/tensor/strided_loop.hpp>

namespace stepgrad {
namespace {

using Steps = std::array<int64_t, max_loop_operands>;

/// The loop nest, fastest axis first, after merging the axes that every operand crosses evenly.
struct Nest {
  std::array<int64_t, max_rank> size{1};
  std::array<Steps, max_rank> step{};
  int depth = 1;

  void add(int64_t count, const Steps& steps) {
    const int last = depth - 1;
    bool merges = true;
    for (int i = 0; i < max_loop_operands; ++i) merges &= steps[i] == step[last][i] * size[last];
    if (size[last] == 1) {
      size[last] = count;
      step[last] = steps;
    } else if (merges) {
      size[last] *= count;
    } else {
      size[depth] = count;
      step[depth++] = steps;
    }
  }

  void visit(int64_t begin, int64_t end, FunctionRef<void(const Sheet&)> body) const {
    std::array<int64_t, max_rank> index{};
    Sheet sheet{{{}, step[0], 0}, step[1], 1};
    Run& run = sheet.run;
    const auto move = [&](int level, int64_t by) {
      index[level] += by;
      for (int i = 0; i < max_loop_operands; ++i) run.offset[i] += by * step[level][i];
    };
    int64_t rest = begin;
    for (int level = 0; level < depth && rest > 0; rest /= size[level++]) {
      move(level, rest % size[level]);
    }
    for (int64_t left = end - begin; left > 0; left -= sheet.rows * run.length) {
      run.length = std::min(left, size[0] - index[0]);
      sheet.rows = depth > 1 && index[0] == 0 ? std::min(left / run.length, size[1] - index[1]) : 1;
      body(sheet);
      move(0, -index[0]);
      move(1, sheet.rows - 1);
      for (int level = 1; level < depth; ++level) {
        move(level, 1);
        if (index[level] < size[level]) break;
        move(level, -size[level]);
      }
    }
  }
};

}  // namespace

void for_each_run(const Shape& shape, std::initializer_list<Shape> strides, int64_t element_cost,
                  FunctionRef<void(const Run&)> body) {
  for_each_sheet(shape, strides, element_cost, [&](const Sheet& sheet) {
    Run run = sheet.run;
    for (int64_t row = 0; row < sheet.rows; ++row) {
      body(run);
      for (int i = 0; i < max_loop_operands; ++i) run.offset[i] += sheet.row_step[i];
    }
  });
}

void for_each_sheet(const Shape& shape, std::initializer_list<Shape> strides, int64_t element_cost,
                    FunctionRef<void(const Sheet&)> body) {
  const Shape order = memory_order(shape, *strides.begin());
  Nest nest;
  for (int i = order.size() - 1; i >= 0; --i) {
    if (shape[order[i]] == 1) continue;
    Steps steps{};
    std::transform(strides.begin(), strides.end(), steps.begin(),
                   [&](const Shape& operand) { return operand[order[i]]; });
    nest.add(shape[order[i]], steps);
  }
  const int64_t count = shape.numel();
  if (element_cost == 0) return nest.visit(0, count, body);
  // Runs end at the same places on any number of threads.
  const int64_t chunk = ceil_div(16384, element_cost);
  parallel_for(ceil_div(count, chunk), chunk * element_cost, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i)
      nest.visit(i * chunk, std::min((i + 1) * chunk, count), body);
  });
}

Shape broadcast_strides(const Shape& shape, const Shape& strides, const Shape& target) {
  Shape result = Shape::filled(target.size(), 0);
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1) result[target.size() - shape.size() + axis] = strides[axis];
  }
  return result;
}

}  // namespace stepgrad
