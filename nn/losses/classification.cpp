#include <numeric>
#include <stepgrad/core/autograd/op.hpp>
#include <stepgrad/core/ops/arithmetic.hpp>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/ops/elementwise.hpp>
#include <stepgrad/core/ops/fold.hpp>
#include <stepgrad/core/ops/indexing.hpp>
#include <stepgrad/core/ops/rectifiers.hpp>
#include <stepgrad/core/ops/reduction.hpp>
#include <stepgrad/core/ops/softmax.hpp>
#include <stepgrad/core/ops/unary.hpp>
#include <stepgrad/core/simd/isa.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/support/parallel.hpp>
#include <stepgrad/core/tensor/copy.hpp>
#include <stepgrad/nn/losses/class_kernels.hpp>
#include <stepgrad/nn/losses/classification.hpp>

namespace stepgrad::nn {
namespace {

int class_axis(const Tensor& scores) { return scores.dim() == 1 ? 0 : 1; }

/// Returns the number of classes.
int64_t check_scores(const char* name, const Tensor& scores, const Tensor& weight) {
  require_floating(name, scores);
  STEPGRAD_CHECK(scores.dim() > 0 && scores.size(class_axis(scores)) > 0, ValueError,
                 "{}: got scores of shape {}, expected [batch, classes, ...] with a class or more",
                 name, to_string(scores.shape()));
  const int64_t classes = scores.size(class_axis(scores));
  if (!weight.defined()) return classes;
  STEPGRAD_CHECK(weight.shape() == Shape{classes}, ValueError,
                 "{}: got weight of shape {}, expected one for each of {} classes", name,
                 to_string(weight.shape()), classes);
  STEPGRAD_CHECK(!weight.requires_grad() || !is_grad_enabled(), ValueError,
                 "{}: class weights get no gradient; pass weight.detach()", name);
  return classes;
}

std::vector<int64_t> checked_labels(const char* name, const Tensor& scores, const Tensor& target,
                                    std::optional<int64_t> ignore_index) {
  STEPGRAD_CHECK(is_integer(target.dtype()), TypeError,
                 "{}: got a target of {}, expected integer labels; convert it with to(int64)", name,
                 to_string(target.dtype()));
  Shape expected = scores.shape();
  expected.erase(class_axis(scores));
  STEPGRAD_CHECK(
      target.shape() == expected, ValueError,
      "{}: got labels of shape {} for scores of shape {}, expected {}; classes are axis 1", name,
      to_string(target.shape()), to_string(scores.shape()), to_string(expected));
  const int64_t classes = scores.size(class_axis(scores));
  std::vector<int64_t> labels = target.to_vector<int64_t>();
  for (const int64_t label : labels) {
    STEPGRAD_CHECK((label >= 0 && label < classes) || label == ignore_index, IndexError,
                   "{}: got label {}, expected 0 to {}", name, label, classes - 1);
  }
  return labels;
}

/// One value for each class, shaped to broadcast against the scores.
Tensor along_classes(const Tensor& values, const Tensor& scores) {
  Shape shape = Shape::filled(scores.dim(), 1);
  shape[class_axis(scores)] = values.numel();
  return values.reshape(shape);
}

Tensor probability_loss(const Tensor& logits, const Tensor& target,
                        const ClassLossOptions& options) {
  const int axis = class_axis(logits);
  const double share = options.label_smoothing;
  Tensor q = target * (1 - share) + share / static_cast<double>(logits.size(axis));
  if (options.weight.defined()) q = q * along_classes(options.weight, logits);
  return reduce_loss(-sum(q * log_softmax(logits, axis), axis), options.reduction);
}

template <class T>
std::vector<T> class_weights(const ClassLossOptions& options, int64_t classes) {
  return options.weight.defined() ? options.weight.to_vector<T>() : std::vector<T>(classes, 1);
}

/// What the sum of the losses is divided by, when the labels' weights come to `counted`.
double loss_divisor(Reduction reduction, const Tensor& scores, double counted) {
  if (reduction == Reduction::batchmean && scores.dim() > 1) return double(scores.size(0));
  return reduction == Reduction::mean ? counted : 1;
}

/// The reduced `nll_loss` of contiguous scores without smoothing. It reads one for each label.
template <class T>
Tensor picked_loss(Op& op, const Tensor& x, std::vector<int64_t> labels,
                   const ClassLossOptions& options) {
  const int axis = class_axis(x);
  const Lines lines = lines_along(x.shape(), Shape::range(0, x.dim()), axis);
  auto for_each_label = [lines, labels = std::move(labels), ignored = options.ignore_index,
                         weights = class_weights<T>(options, lines.length)](
                            int64_t begin, int64_t end, auto body) {
    for (int64_t slab = begin; slab < end; ++slab) {
      for (int64_t i = 0; i < lines.inner; ++i) {
        const int64_t label = labels[slab * lines.inner + i];
        if (label != ignored) body((slab * lines.length + label) * lines.inner + i, weights[label]);
      }
    }
  };
  double total = 0, counted = 0;
  const T* in = x.data<T>();
  for (int64_t slab = 0; slab < lines.outer; ++slab) {
    double slab_total = 0, slab_counted = 0;  // Short-lived, so that they stay in registers.
    for_each_label(slab, slab + 1, [&](int64_t place, T weight) {
      slab_total -= weight * in[place];
      slab_counted += weight;
    });
    total += slab_total;
    counted += slab_counted;
  }
  const double divisor = loss_divisor(options.reduction, x, counted);
  auto backward = [for_each_label = std::move(for_each_label), lines, divisor,
                   shape = x.shape()](const Tensor& grad) {
    const Tensor slopes = zeros(shape, grad.dtype());
    const T share = divisor == 0 ? 0 : T(-grad.item() / divisor);
    T* out = slopes.mutable_data<T>();
    parallel_for(lines.outer, 8 * lines.inner, [&](int64_t begin, int64_t end) {
      for_each_label(begin, end, [=](int64_t place, T weight) { out[place] = weight * share; });
    });
    return Gradients{slopes};
  };
  return op.finish(scalar_tensor(total / divisor, x.dtype()), std::move(backward));
}

/// One pass gives each label's loss and its gradient, so backward only has to scale.
template <class T>
Tensor label_loss(Op& op, bool softmax, const Tensor& scores, const Shape& label_shape,
                  const std::vector<int64_t>& labels, const ClassLossOptions& options) {
  const int axis = class_axis(scores);
  const int64_t classes = scores.size(axis);
  const std::vector<T> weights = class_weights<T>(options, classes);
  Shape classes_last = Shape::range(0, scores.dim());
  classes_last.erase(axis);
  classes_last.push_back(axis);
  const Tensor rows = in_order(scores, classes_last);
  Tensor losses = empty(label_shape, scores.dtype());
  const Tensor slopes = empty_in_order(scores.shape(), classes_last, scores.dtype());
  const ClassLossRows<T> job{
      .scores = rows.data<T>(),
      .labels = labels.data(),
      .weights = weights.data(),
      .classes = classes,
      .ignore_index = options.ignore_index,
      .label_share = T(1 - options.label_smoothing),
      .smoothing = T(options.label_smoothing) / T(classes),
      .total_weight = T(std::accumulate(weights.begin(), weights.end(), 0.0)),
      .softmax = softmax,
      .losses = losses.mutable_data<T>(),
      .slopes = slopes.mutable_data<T>()};
  parallel_for(losses.numel(), 8 * classes, [&](int64_t begin, int64_t end) {
    kernels<ClassLossKernels<T>>().rows(job, begin, end);
  });
  if (options.reduction == Reduction::none) {
    return op.finish(std::move(losses), [slopes, axis](const Tensor& grad) {
      return Gradients{slopes * grad.unsqueeze(axis)};
    });
  }

  double total = 0, counted = 0;
  for (size_t i = 0; i < labels.size(); ++i) {
    total += job.losses[i];
    if (labels[i] != options.ignore_index) counted += weights[labels[i]];
  }
  const double divisor = loss_divisor(options.reduction, scores, counted);
  return op.finish(scalar_tensor(total / divisor, scores.dtype()),
                   [slopes, divisor](const Tensor& grad) {
                     return Gradients{slopes * (divisor == 0 ? 0 : grad.item() / divisor)};
                   });
}

Tensor class_loss(const char* name, bool softmax, const Tensor& scores, const Tensor& target,
                  const ClassLossOptions& options) {
  Op op(name, {scores, target, options.weight},
        {{"ignore_index", options.ignore_index},
         {"reduction", static_cast<int64_t>(options.reduction)},
         {"label_smoothing", options.label_smoothing}});
  check_scores(name, scores, options.weight);
  STEPGRAD_CHECK(options.label_smoothing >= 0 && options.label_smoothing <= 1, ValueError,
                 "{}: got label_smoothing {}, expected 0 to 1", name, options.label_smoothing);
  if (softmax && is_floating_point(target.dtype()) && target.shape() == scores.shape())
    return op.finish(probability_loss(scores, target, options));
  std::vector<int64_t> labels = checked_labels(name, scores, target, options.ignore_index);
  return visit_floating(scores.dtype(), [&]<class T>() {
    if (!softmax && options.label_smoothing == 0 && options.reduction != Reduction::none &&
        scores.is_contiguous())
      return picked_loss<T>(op, scores, std::move(labels), options);
    return label_loss<T>(op, softmax, scores, target.shape(), labels, options);
  });
}

}  // namespace

Tensor cross_entropy(const Tensor& logits, const Tensor& target, const ClassLossOptions& options) {
  return class_loss("cross_entropy", true, logits, target, options);
}

Tensor nll_loss(const Tensor& log_probabilities, const Tensor& target,
                const ClassLossOptions& options) {
  return class_loss("nll_loss", false, log_probabilities, target, options);
}

Tensor multi_margin_loss(const Tensor& scores, const Tensor& target,
                         const MultiMarginLossOptions& options) {
  const char* name = "multi_margin_loss";
  Op op(name, {scores, target, options.weight},
        {{"p", options.p},
         {"margin", options.margin},
         {"reduction", static_cast<int64_t>(options.reduction)}});
  const int64_t classes = check_scores(name, scores, options.weight);
  checked_labels(name, scores, target, {});
  STEPGRAD_CHECK(options.p == 1 || options.p == 2, ValueError, "{}: got p = {}, expected 1 or 2",
                 name, options.p);
  const int axis = class_axis(scores);
  const Tensor labels = target.unsqueeze(axis);
  Tensor hinges = relu(scores - (gather(scores, axis, labels) - options.margin));
  if (options.p == 2) hinges = square(hinges);
  const Tensor on_label = gather(hinges, axis, labels);
  Tensor terms = (sum(hinges, axis, true) - on_label) / classes;
  if (options.weight.defined()) {
    terms =
        terms * gather(along_classes(options.weight, scores).expand(scores.shape()), axis, labels);
  }
  return op.finish(reduce_loss(options.reduction == Reduction::none ? terms.squeeze(axis) : terms,
                               options.reduction));
}

}  // namespace stepgrad::nn
