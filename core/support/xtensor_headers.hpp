#pragma once

// The one place that knows xtensor's versions: 0.26 moved every header.
#if __has_include(<xtensor/containers/xadapt.hpp>)
#include <xtensor/containers/xadapt.hpp>
#include <xtensor/containers/xarray.hpp>
#include <xtensor/core/xmath.hpp>
#include <xtensor/generators/xbuilder.hpp>
#include <xtensor/views/xstrided_view.hpp>
#else
#include <xtensor/xadapt.hpp>
#include <xtensor/xarray.hpp>
#include <xtensor/xbuilder.hpp>
#include <xtensor/xmath.hpp>
#include <xtensor/xstrided_view.hpp>

// From Clang 19 on, two of these versions' rules fit an xarray's shape equally. This fits better.
template <class To, class From, std::size_t size>
struct xt::rebind_container<To, xt::svector<From, size, std::allocator<From>, true> > {
  using type = svector<To, size>;
};
#endif
