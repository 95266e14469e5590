// Inside the runtime a failure is an exception; api.cpp turns it into a status and a message.
#pragma once

#include <sstream>
#include <stdexcept>

#include "gemmsmith/gemmsmith.h"

namespace gemmsmith {

struct Error : std::runtime_error {
  Error(gemmsmith_status code, const std::string& message)
      : std::runtime_error(message), status(code) {}
  gemmsmith_status status;
};

// Parts are passed by value, so that literals of every length share one instantiation and numbers
// stay in registers.
// NOLINTBEGIN(performance-unnecessary-value-param)
template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(gemmsmith_status status, Parts... parts) {
  std::ostringstream message;
  (message << ... << parts);
  throw Error(status, message.str());
}

template <class... Parts>
void require(bool condition, Parts... parts) {
  if (!condition) fail(GEMMSMITH_INVALID_ARGUMENT, parts...);
}
// NOLINTEND(performance-unnecessary-value-param)

}  // namespace gemmsmith
