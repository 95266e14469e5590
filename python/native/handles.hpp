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

using Address = std::uintptr_t;

inline void* pointer(Address address) { return reinterpret_cast<void*>(address); }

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

// The B of quantised weights, and its bytes.
struct PreparedMatrix {
  PreparedMatrix(int format, int64_t matrices, int64_t n, int64_t k, int64_t values)
      : count(matrices), group(values) {
    check(gemmsmith_prepared_matrix(static_cast<gemmsmith_format>(format), count, n, k, group, &b,
                                    &bytes));
  }

  int64_t count, group;
  gemmsmith_matrix b{};
  size_t bytes = 0;
};

// Never closed: a captured graph may use its kernels for as long as the process lives.
struct Device {
  Device(int ordinal, const char* folder) { check(gemmsmith_open_gpu(ordinal, folder, &handle)); }
  Device(const char* arch, const char* folder) {
    check(gemmsmith_open_simulator(arch, folder, &handle));
  }

  gemmsmith_device* handle = nullptr;
};

void bind_experts(nb::module_& module);
void bind_replays(nb::module_& module);

}  // namespace gemmsmith::python
