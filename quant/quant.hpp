#pragma once

#include <stepgrad/nn.hpp>
#include <stepgrad/quant/calibration/calibrate.hpp>
#include <stepgrad/quant/convert/convert.hpp>
#include <stepgrad/quant/grid/fake_quantize.hpp>
#include <stepgrad/quant/observers/histogram.hpp>
#include <stepgrad/quant/observers/min_max.hpp>
#include <stepgrad/quant/observers/mse.hpp>
#include <stepgrad/quant/observers/percentile.hpp>
#include <stepgrad/quant/packing/pack.hpp>
#include <stepgrad/quant/prepare/prepare.hpp>
#include <stepgrad/quant/prepare/recipes.hpp>
#include <stepgrad/quant/quantizers/dynamic.hpp>
#include <stepgrad/quant/quantizers/fixed.hpp>
#include <stepgrad/quant/quantizers/learnable.hpp>
#include <stepgrad/quant/quantizers/observed.hpp>
