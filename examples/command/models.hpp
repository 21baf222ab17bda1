#pragma once

#include <stepgrad/nn.hpp>

namespace command {

/// A model of the zoo or of a layer list, sized to the data.
stepgrad::nn::Child<stepgrad::nn::Module> make_model(const std::string& name,
                                                     const stepgrad::nn::Schema& schema);

/// `name`, unless that is "auto".
std::string choose_model(const std::string& name, const stepgrad::nn::Schema& schema);

std::string model_help();

}  // namespace command
