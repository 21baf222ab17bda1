#pragma once

// What the lessons share: a toy task, a training loop, and a way to state what they have shown.

#include <cstdio>
#include <stepgrad/quant.hpp>

namespace course {

using namespace stepgrad;

/// Seeds the random numbers from the program's one optional argument.
void seed_from(int argc, char** argv);

/// Points of the square [-1, 1] x [-1, 1] on three spiral arms, with the number of each one's arm.
nn::Batch spirals(int64_t count);
void draw_spirals(const nn::Batch& data, const std::string& path);

/// Linear layers of 2, 32, 32 and 3 features, with ReLU between them.
nn::Sequential make_mlp();

/// Adam on the cross-entropy of batches of 128, for 60 epochs, at a rate that falls to 0.
void train(nn::Module& model, const nn::Batch& data);

/// The percentage of right answers. It leaves the model in evaluation mode.
double accuracy(nn::Module& model, const nn::Batch& data);

double mean_squared_error(const Tensor& a, const Tensor& b);

/// One series of a chart, from tensors.
quant::Series series(const std::string& name, const Tensor& x, const Tensor& y,
                     quant::Mark mark = quant::Mark::line);

struct Claim {
  const char* text;
  bool holds;
};
/// Prints each claim with its verdict, and returns the program's exit status.
int conclude(std::initializer_list<Claim> claims);

}  // namespace course
