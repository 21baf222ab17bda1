#pragma once

// A few bytes of a file can describe a huge tensor. So the memory that a program will take, to be
// compiled and to run one example, is added up before any of it is allocated.

#include <stepgrad/quant/integer/step.hpp>

namespace stepgrad::quant::integer {

class MemoryBudget {
 public:
  explicit MemoryBudget(int64_t max_bytes) : max_bytes_(max_bytes) {}
  /// Throws unless there is room for `bytes` more, which are soon freed again.
  void borrow(double bytes) const;
  /// The same for bytes that are kept.
  void spend(double bytes);

 private:
  int64_t max_bytes_;
  double spent_ = 0;
};

double bytes_of(const Value& value);
/// Counts what a layer takes besides its values. Its ports have passed `check_ports`.
void count_memory(const Layer& layer, const Ports& ports, MemoryBudget& budget);

}  // namespace stepgrad::quant::integer
