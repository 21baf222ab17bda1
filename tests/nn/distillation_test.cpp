#include <cmath>
#include <stepgrad/nn.hpp>

#include "support/fixture.hpp"

using namespace stepgrad;
using namespace stepgrad::testing;

TEST_CASE("the distillation loss agrees with its formula in PyTorch") {
  const Fixture fixture("research");
  for (const std::string name : {"rows", "spatial", "unlabelled"}) {
    fixture.check("distillation/" + name, [](const Inputs& x) {
      return nn::distillation_loss(x[0], x[1], x.size() > 2 ? x[2] : Tensor(),
                                   {.temperature = 3, .alpha = 0.7});
    });
  }
}

TEST_CASE("a class that the teacher rules out adds nothing, and the teacher gets no gradient") {
  const Tensor student = zeros({2}).requires_grad_();
  const Tensor teacher = tensor({0.F, -INFINITY}).requires_grad_();
  const Tensor loss = nn::distillation_loss(student, teacher, {}, {.temperature = 1});
  loss.backward();
  CHECK(loss.item() == Approx(std::log(2)));
  check_close(student.grad(), tensor({-0.5, 0.5}));
  CHECK_FALSE(teacher.grad().defined());
}

TEST_CASE("a teacher is the model as it was, in evaluation mode") {
  auto model = nn::sequential(nn::Linear(4, 3), nn::BatchNorm1d(3), nn::Dropout(0.5));
  const Tensor x = randn({8, 4});
  const Tensor y = randint(0, 3, {8});
  const Tensor expected = model.eval()(x).detach();
  model.train();
  const nn::Teacher teacher(model, {.temperature = 4, .alpha = 0.25});
  CHECK(model.is_training());

  nn::SGD optimizer(model.parameters(), {.lr = 0.5});
  const Tensor logits = model(x);
  const Tensor loss = teacher.loss(logits, x, y);
  check_equal(loss, nn::distillation_loss(logits, expected, y, {.temperature = 4, .alpha = 0.25}));
  loss.backward();
  optimizer.step();
  CHECK_FALSE(equal(model.eval()(x), expected));
  check_equal(teacher(x), expected);

  const nn::Child<nn::Module> shared = std::move(model);
  check_equal(nn::Teacher(shared)(x), shared(x));
}

TEST_CASE("distillation refuses other shapes and settings out of range") {
  const Tensor logits = zeros({2, 3});
  CHECK_THROWS_WITH(nn::distillation_loss(logits, zeros({2, 4})), mentions("[2, 4]"));
  CHECK_THROWS_WITH(nn::distillation_loss(logits, logits, {}, {.temperature = 0}),
                    mentions("temperature 0"));
  CHECK_THROWS_WITH(nn::distillation_loss(logits, logits, {}, {.alpha = 1.5}),
                    mentions("alpha 1.5"));
}
