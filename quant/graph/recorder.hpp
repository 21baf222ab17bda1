#pragma once

#include <stepgrad/core/support/error.hpp>
#include <stepgrad/quant/graph/graph.hpp>
#include <stepgrad/quant/graph/sites.hpp>
#include <unordered_map>

namespace stepgrad::quant {

/// An interceptor that writes down the ops of a model's forward pass.
class Recorder : public Interceptor {
 public:
  Recorder(const nn::Module& model, const std::vector<Tensor>& inputs);

  Tensor intercept(const OpCall& call, Tensor result) override;
  void escape(const char* how, const Tensor& x) override;

  /// The value that a tensor stands for. One that was never seen is a new constant.
  int value_of(const Tensor& x);
  /// Makes another tensor stand for `value`.
  void bind(const Tensor& x, int value);

  Graph graph;
  /// Says where the model did something that the graph does not show, if it did.
  std::optional<std::string> obstacle;

 private:
  void note_obstacle(const char* how);

  struct Known {
    int value;
    int64_t version;
  };
  SiteNamer sites_;
  std::unordered_map<uint64_t, Known> known_;
};

/// A model did something that a graph cannot show.
struct UnrecordableError : Error {
  using Error::Error;
};

/// Runs the model in evaluation mode, which changes no state, and returns what it did. A model
/// whose course depends on its data is refused.
Graph record(nn::Module& model, const std::vector<Tensor>& inputs);

/// Whether `record` is running on this thread.
bool is_recording();

}  // namespace stepgrad::quant
