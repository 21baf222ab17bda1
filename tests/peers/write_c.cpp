// Exports models for check_cortex_m.py, with a main.c that runs them and what it must print.
#include <iostream>

#include "support/c_trial.hpp"

using namespace stepgrad;

int main(int argc, char** argv) try {
  if (argc != 2) throw Error("usage: peer-write_c FOLDER");
  const std::string folder = argv[1];
  testing::CTrial trial(folder);
  for (const char* workload : {"cnn", "dscnn"}) {
    for (const int bits : {8, 4, 2}) trial.add_zoo_model(workload, bits);
  }
  for (uint64_t seed = 0; seed < 40; ++seed) trial.add_random_model(seed);
  trial.write_main();
  write_file_atomically(folder + "/expected.txt", trial.expected);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
