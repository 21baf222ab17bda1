// Trains a model a little, and writes its state and an example for check_state.py.
#include <iostream>

#include "state_model.hpp"

using namespace stepgrad;

int main(int argc, char** argv) try {
  if (argc != 3) throw Error("usage: write_state STATE_FILE EXAMPLE_FILE");
  StateModel model;
  nn::Adam optimizer(model.parameters(), {.lr = 0.05});
  for (int step = 0; step < 3; ++step) {
    optimizer.zero_grad();
    mean(square(model(randint(0, 7, {3, 6})))).backward();
    optimizer.step();
  }
  nn::save(model, argv[1]);
  const Tensor tokens = randint(0, 7, {2, 5});
  save_safetensors(argv[2], {{{"tokens", tokens}, {"output", model.eval()(tokens)}}});
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
