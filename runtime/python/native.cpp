// The C API as Python sees it; codegen/gemmsmith/_native.pyi has the types.
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <bit>
#include <memory>

#include "gemmsmith/gemmsmith.h"

namespace nb = nanobind;

namespace {

using Address = std::uintptr_t;
using Matrix = std::tuple<Address, int, int, int64_t, int64_t>;
using Vector = std::tuple<Address, int, int64_t, int64_t>;
using Problem =
    std::tuple<int64_t, int64_t, int64_t, Matrix, Matrix, Matrix, Matrix, Vector, Vector, Vector>;

struct NotBuiltError : std::runtime_error {
  using runtime_error::runtime_error;
};
struct NoDeviceError : std::runtime_error {
  using runtime_error::runtime_error;
};

void check(gemmsmith_status status) {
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

void* pointer(Address address) { return std::bit_cast<void*>(address); }

gemmsmith_matrix convert(const Matrix& matrix) {
  const auto& [data, dtype, layout, ld, batch_stride] = matrix;
  return {pointer(data), static_cast<gemmsmith_dtype>(dtype), static_cast<gemmsmith_layout>(layout),
          ld, batch_stride};
}

gemmsmith_vector convert(const Vector& vector) {
  const auto& [data, dtype, stride, batch_stride] = vector;
  return {pointer(data), static_cast<gemmsmith_dtype>(dtype), stride, batch_stride};
}

struct Call : gemmsmith_call {
  Call(const std::vector<Problem>& given, int kind, int64_t groups, Address ends, double scale,
       double c_scale, int function, int splits, bool atomically, int units,
       std::optional<std::string> name)
      : gemmsmith_call(gemmsmith_default_call(nullptr)), kernel_name(std::move(name)) {
    for (const auto& [m, n, k, a, b, c, d, bias, scale_a, scale_b] : given) {
      storage.push_back({m, n, k, convert(a), convert(b), convert(c), convert(d), convert(bias),
                         convert(scale_a), convert(scale_b)});
    }
    problems = storage.data();
    grouping = static_cast<gemmsmith_grouping>(kind);
    count = groups;
    offsets = static_cast<const int32_t*>(pointer(ends));
    alpha = scale;
    beta = c_scale;
    activation = static_cast<gemmsmith_activation>(function);
    split_k = splits;
    atomic = atomically;
    max_compute_units = units;
    kernel = kernel_name ? kernel_name->c_str() : nullptr;
  }
  Call(const Call&) = delete;

  std::vector<gemmsmith_problem> storage;
  std::optional<std::string> kernel_name;
};

// Never closed: a captured graph may use its kernels for as long as the process lives.
struct Device {
  Device(int ordinal, const char* folder) { check(gemmsmith_open_gpu(ordinal, folder, &handle)); }
  Device(const char* arch, const char* folder) {
    check(gemmsmith_open_simulator(arch, folder, &handle));
  }

  size_t workspace_size(const Call& call) const {
    size_t bytes = 0;
    check(gemmsmith_workspace_size(handle, &call, &bytes));
    return bytes;
  }

  void run(const Call& call, Address workspace, size_t bytes, Address stream) const {
    check(gemmsmith_run(handle, &call, pointer(workspace), bytes, pointer(stream)));
  }

  nb::list explain(const Call& call) const {
    std::vector<gemmsmith_choice> choices(4096);
    size_t count = choices.size();
    check(gemmsmith_explain(handle, &call, choices.data(), &count));
    choices.resize(count);
    nb::list rows;
    for (const gemmsmith_choice& choice : choices) {
      nb::list helpers;
      for (const char* name : choice.helpers) {
        if (name != nullptr) helpers.append(name);
      }
      rows.append(nb::make_tuple(choice.kernel, helpers, choice.split_k, choice.packs_a != 0,
                                 choice.packs_b != 0, choice.workspace_bytes,
                                 choice.modelled_microseconds));
    }
    return rows;
  }

  Address allocate(size_t bytes) const {
    void* memory = nullptr;
    check(gemmsmith_allocate(handle, bytes, &memory));
    return std::bit_cast<Address>(memory);
  }
  void free(Address memory) const { check(gemmsmith_free(handle, pointer(memory))); }
  void copy(Address target, Address source, size_t bytes) const {
    check(gemmsmith_copy(handle, pointer(target), pointer(source), bytes));
  }
  void synchronize() const { check(gemmsmith_synchronize(handle)); }

  gemmsmith_device* handle = nullptr;
};

std::string gpu_architecture(int ordinal) {
  char name[256];
  check(gemmsmith_gpu_architecture(ordinal, name, sizeof name));
  return name;
}

}  // namespace

NB_MODULE(_native, module) {
  nb::set_leak_warnings(false);
  const nb::exception<NotBuiltError> not_built(module, "NotBuiltError", PyExc_RuntimeError);
  const nb::exception<NoDeviceError> no_device(module, "NoDeviceError", PyExc_RuntimeError);
  module.def("gpu_architecture", gpu_architecture);
  nb::class_<Call>(module, "Call")
      .def(nb::init<const std::vector<Problem>&, int, int64_t, Address, double, double, int, int,
                    bool, int, std::optional<std::string>>());
  nb::class_<Device>(module, "Device")
      .def(nb::init<int, const char*>())
      .def(nb::init<const char*, const char*>())
      .def("workspace_size", &Device::workspace_size)
      .def("run", &Device::run, nb::call_guard<nb::gil_scoped_release>())
      .def("explain", &Device::explain)
      .def("allocate", &Device::allocate)
      .def("free", &Device::free)
      .def("copy", &Device::copy)
      .def("synchronize", &Device::synchronize);
}
