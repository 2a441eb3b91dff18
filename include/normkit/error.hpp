// How normkit refuses a call.
#pragma once

#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <new>
#include <stdexcept>

#include "normkit/detail/base/compiler.hpp"

namespace normkit {

/// A wrong shape, axis, epsilon, pointer or overlap. Nothing has been written when it is thrown.
/// In a build without exceptions, the message goes to stderr and the program aborts.
class Error : public std::invalid_argument {
 public:
  NORMKIT_NO_SYMBOL explicit Error(const char* message) : std::invalid_argument(message) {}
};

}  // namespace normkit

NORMKIT_BEGIN_DETAIL
inline constexpr std::size_t message_bytes = 768;

#if !NORMKIT_EXCEPTIONS
// The C interface sets this, and does not return from it during one of its own calls.
inline void (*before_abort)(const char* message, bool lacks_memory) = nullptr;

[[noreturn]] inline void give_up(const char* message, bool lacks_memory) {
  if (before_abort != nullptr) before_abort(message, lacks_memory);
  std::fprintf(stderr, "%s\n", message);
  std::abort();
}
#endif

[[noreturn]] NORMKIT_COLD NORMKIT_PRINTF(2, 3) inline void fail(const char* who, const char* format,
                                                                ...) {
  char message[message_bytes];
  const auto used =
      static_cast<std::size_t>(std::snprintf(message, sizeof message, "normkit::%s: ", who));
  std::va_list values;
  va_start(values, format);
  std::vsnprintf(message + used, sizeof message - used, format, values);
  va_end(values);
#if NORMKIT_EXCEPTIONS
  throw Error(message);
#else
  give_up(message, false);
#endif
}

inline constexpr const char* no_memory =
    "normkit: there is no memory for the sums of the gradients";

inline void* allocate(std::size_t bytes) {
#if NORMKIT_EXCEPTIONS
  return ::operator new(bytes);
#else
  void* const memory = ::operator new(bytes, std::nothrow);
  if (memory == nullptr) give_up(no_memory, true);
  return memory;
#endif
}
NORMKIT_END_DETAIL
