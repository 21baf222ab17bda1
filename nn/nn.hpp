#pragma once

#include <stepgrad/core.hpp>
#include <stepgrad/nn/module/module.hpp>
