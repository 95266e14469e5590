// The C API's calls and devices as objects that Python can hold.
#pragma once

#include <nanobind/nanobind.h>

#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "gemmsmith/gemmsmith.h"

namespace gemmsmith::python {

namespace nb = nanobind;

struct NotBuiltError : std::runtime_error {
  using runtime_error::runtime_error;
};
struct NoDeviceError : std::runtime_error {
  using runtime_error::runtime_error;
};

inline void check(gemmsmith_status status) {
  switch (status) {
    case GEMMSMITH_OK:
      return;
    case GEMMSMITH_INVALID_ARGUMENT:
      throw nb::value_error(gemmsmith_last_error());
    case GEMMSMITH_UNSUPPORTED:
      throw nb::type_error(gemmsmith_last_error());
    case GEMMSMITH_NOT_BUILT:
      throw NotBuiltError(gemmsmith_last_error());
    case GEMMSMITH_NO_DEVICE:
      throw NoDeviceError(gemmsmith_last_error());
    default:
      throw std::runtime_error(gemmsmith_last_error());
  }
}

// Owns what the C structure points to.
struct Call : gemmsmith_call {
  Call() : gemmsmith_call(gemmsmith_default_call(nullptr)) {}
  Call(const Call&) = delete;

  std::vector<gemmsmith_problem> storage;
  std::optional<std::string> kernel_name, definition;
};

// Never closed: a captured graph may use its kernels for as long as the process lives.
struct Device {
  Device(int ordinal, const char* folder) { check(gemmsmith_open_gpu(ordinal, folder, &handle)); }
  Device(const char* arch, const char* folder) {
    check(gemmsmith_open_simulator(arch, folder, &handle));
  }

  gemmsmith_device* handle = nullptr;
};

void bind_replays(nb::module_& module);

}  // namespace gemmsmith::python
