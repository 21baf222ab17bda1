#pragma once

#include <cstddef>
#include <memory>
#include <utility>

namespace stepgrad {

// AddressSanitizer can only check memory that is sized exactly and really freed.
#ifndef __has_feature
#define __has_feature(feature) 0  // NOLINT(bugprone-reserved-identifier): Clang's own macro.
#endif
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
inline constexpr bool recycles_memory = false;
#else
inline constexpr bool recycles_memory = true;
#endif

/// An allocator of single objects that keeps a thread's freed ones for its next. A step of a small
/// model makes and frees hundreds of tensors at once, more than malloc keeps at hand.
template <class T>
struct Recycling {
  using value_type = T;

  Recycling() = default;
  template <class Other>
  Recycling(const Recycling<Other>& /*other*/) {}
  bool operator==(const Recycling&) const = default;

  T* allocate(size_t count) {
    if (count != 1 || spares.first == nullptr) return std::allocator<T>().allocate(count);
    ++spares.room;
    return static_cast<T*>(std::exchange(spares.first, *static_cast<void**>(spares.first)));
  }

  void deallocate(T* object, size_t count) {
    if (count != 1 || spares.room == 0) return std::allocator<T>().deallocate(object, count);
    if (spares.first == nullptr) {
      thread_local const Closer closer;
    }
    --spares.room;
    *reinterpret_cast<void**>(object) = std::exchange(spares.first, object);
  }

 private:
  struct Spares {
    void* first;  ///< Each holds the address of the next.
    int room;
  };
  /// Frees the spares when the thread ends, and takes no more.
  struct Closer {
    ~Closer() {
      while (spares.first != nullptr) std::allocator<T>().deallocate(Recycling().allocate(1), 1);
      spares.room = 0;
    }
  };
  static inline thread_local constinit Spares spares{nullptr, recycles_memory ? 512 : 0};
};

template <class T, class... Arguments>
std::shared_ptr<T> make_recycled(Arguments&&... arguments) {
  return std::allocate_shared<T>(Recycling<T>(), std::forward<Arguments>(arguments)...);
}

}  // namespace stepgrad
