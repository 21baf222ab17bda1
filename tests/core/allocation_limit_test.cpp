#include <stepgrad/core/tensor/allocation_limit.hpp>
#include <stepgrad/core/tensor/allocator.hpp>

#include "support/testing.hpp"

using namespace stepgrad;
using namespace stepgrad::testing;

TEST_CASE("an allocation limit counts all tensors together, until its scope ends") {
  empty_cache();
  const Shape megabyte{1 << 18};
  {
    const AllocationLimit limit(3 << 19);
    const AllocationLimit looser(1 << 30);
    const Tensor first = empty(megabyte);
    CHECK_THROWS_WITH(empty(megabyte), mentions("more than 1572864 bytes"));
  }
  CHECK_NOTHROW(empty({1 << 20}));
}
