#pragma once

#include <stepgrad/nn.hpp>
#include <stepgrad/quant/grid/fake_quantize.hpp>
#include <stepgrad/quant/observers/min_max.hpp>
#include <stepgrad/quant/observers/mse.hpp>
#include <stepgrad/quant/prepare/prepare.hpp>
#include <stepgrad/quant/quantizers/learnable.hpp>
#include <stepgrad/quant/quantizers/observed.hpp>
