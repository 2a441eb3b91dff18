// How normkit refuses a call.
#pragma once

#include <cstdarg>
#include <cstdio>
#include <cstdlib>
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
[[noreturn]] NORMKIT_COLD NORMKIT_PRINTF(2, 3) inline void fail(const char* who, const char* format,
                                                                ...) {
  char message[768];
  const auto used =
      static_cast<std::size_t>(std::snprintf(message, sizeof message, "normkit::%s: ", who));
  std::va_list values;
  va_start(values, format);
  std::vsnprintf(message + used, sizeof message - used, format, values);
  va_end(values);
#if NORMKIT_EXCEPTIONS
  throw Error(message);
#else
  std::fprintf(stderr, "%s\n", message);
  std::abort();
#endif
}
NORMKIT_END_DETAIL
