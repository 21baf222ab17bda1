#include "support/testing.hpp"

#include <cmath>
#include <stepgrad/core/simd/isa.hpp>
#include <stepgrad/core/support/parallel.hpp>

namespace stepgrad::testing {
namespace {

template <class T>
struct Restore {
  void (*set)(T);
  T value;
  ~Restore() { set(value); }
};

}  // namespace

void check_close(const Tensor& actual, const Tensor& expected, double rtol, double atol) {
  REQUIRE(actual.defined());
  REQUIRE(to_string(actual.shape()) == to_string(expected.shape()));
  const auto got = actual.to_vector<double>();
  const auto wanted = expected.to_vector<double>();
  int64_t mismatches = 0;
  for (size_t i = 0; i < got.size(); ++i) {
    const bool close = std::isfinite(wanted[i])
                           ? std::abs(got[i] - wanted[i]) <= atol + rtol * std::abs(wanted[i])
                           : got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]));
    if (!close && mismatches++ == 0) {
      UNSCOPED_INFO("element " << i << " of " << to_string(actual.shape()) << " is " << got[i]
                               << ", expected " << wanted[i] << ", off by " << got[i] - wanted[i]);
    }
  }
  CHECK(mismatches == 0);
}

void check_equal(const Tensor& actual, const Tensor& expected) {
  check_close(actual, expected, 0, 0);
  CHECK(std::string(to_string(actual.dtype())) == to_string(expected.dtype()));
  // Doubles do not hold every int64.
  if (actual.dtype() == int64) CHECK(actual.to_vector<int64_t>() == expected.to_vector<int64_t>());
}

void on_every_isa(FunctionRef<void()> body) {
  const Restore<Isa> restore{set_isa, active_isa()};
  for (const Isa isa : available_isas()) {
    INFO("instruction set " << to_string(isa));
    set_isa(isa);
    body();
  }
}

void with_threads(int threads, FunctionRef<void()> body) {
  const Restore<int> restore{set_num_threads, get_num_threads()};
  INFO(threads << " threads");
  set_num_threads(threads);
  body();
}

}  // namespace stepgrad::testing
