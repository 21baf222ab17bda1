#pragma once

#include <stepgrad/nn.hpp>
