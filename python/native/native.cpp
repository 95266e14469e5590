// The C API as Python sees it; python/gemmsmith/_native.pyi has the types.
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <memory>

#include "handles.hpp"
#include "operands.hpp"

namespace gemmsmith::python {
namespace {

using Shape = std::vector<int64_t>;

bool set_operand(gemmsmith_problem& problem, const Role& role, Address address, int dtype,
                 const Shape& shape, const Shape& strides, const Shape& batch) {
  with_field(problem, std::get<0>(role),
             [&](auto& field, bool) { field.dtype = static_cast<gemmsmith_dtype>(dtype); });
  return point_at(problem, role, pointer(address), shape, strides, batch);
}

void construct(Call* memory, std::vector<gemmsmith_problem> problems, int grouping, int64_t count,
               Address offsets, Address rows, int64_t source_rows, double alpha, double beta,
               int activation, int split_k, bool atomic, int max_compute_units,
               std::optional<std::string> kernel, std::optional<std::string> epilogue, int block_m,
               int block_n, bool batch_invariant, int precision) {
  Call& call = *new (memory) Call;
  call.storage = std::move(problems);
  call.problems = call.storage.data();
  call.grouping = static_cast<gemmsmith_grouping>(grouping);
  call.count = count;
  call.offsets = static_cast<const int32_t*>(pointer(offsets));
  call.rows = static_cast<const int32_t*>(pointer(rows));
  call.source_rows = source_rows;
  call.alpha = alpha;
  call.beta = beta;
  call.activation = static_cast<gemmsmith_activation>(activation);
  call.split_k = split_k;
  call.atomic = atomic;
  call.max_compute_units = max_compute_units;
  call.kernel_name = std::move(kernel);
  call.kernel = call.kernel_name ? call.kernel_name->c_str() : nullptr;
  call.definition = std::move(epilogue);
  call.epilogue = call.definition ? call.definition->c_str() : nullptr;
  call.block_m = block_m;
  call.block_n = block_n;
  call.batch_invariant = batch_invariant;
  call.precision = static_cast<gemmsmith_precision>(precision);
}

using Plain = std::tuple<Address, int, int64_t, int64_t, int64_t>;  // gemmsmith_array's fields

void arrange(const Device& device, PreparedMatrix prepared, Address memory,
             const std::array<Plain, 3>& arrays, bool restores, Address stream) {
  const auto array = [&](int index) {
    const auto [address, dtype, batch, rows, columns] = arrays[index];
    return gemmsmith_array{pointer(address), static_cast<gemmsmith_dtype>(dtype),
                           rows ? rows : GEMMSMITH_REPEAT, columns ? columns : GEMMSMITH_REPEAT,
                           batch};
  };
  const gemmsmith_weights weights{prepared.count, prepared.group, array(0), array(1), array(2)};
  prepared.b.data = pointer(memory);
  check((restores ? gemmsmith_restore : gemmsmith_prepare)(device.handle, &weights, &prepared.b,
                                                           pointer(stream)));
}

size_t workspace_size(const Device& device, const Call& call) {
  size_t bytes = 0;
  check(gemmsmith_workspace_size(device.handle, &call, &bytes));
  return bytes;
}

void run(const Device& device, const Call& call, Address workspace, size_t bytes, Address stream) {
  check(gemmsmith_run(device.handle, &call, pointer(workspace), bytes, pointer(stream)));
}

nb::list explain(const Device& device, const Call& call) {
  size_t count = 4096;
  const auto choices = std::make_unique_for_overwrite<gemmsmith_choice[]>(count);
  check(gemmsmith_explain(device.handle, &call, choices.get(), &count));
  nb::list rows;
  for (const gemmsmith_choice& choice : std::span(choices.get(), count)) {
    nb::list helpers;
    for (const char* name : choice.helpers) {
      if (name != nullptr) helpers.append(name);
    }
    rows.append(nb::make_tuple(choice.kernel, choice.stream_k != 0, helpers, choice.split_k,
                               choice.packs_a != 0, choice.packs_b != 0, choice.workspace_bytes,
                               choice.modelled_microseconds, choice.width,
                               nb::make_tuple(choice.tile[0], choice.tile[1], choice.tile[2])));
  }
  return rows;
}

Address allocate(const Device& device, size_t bytes) {
  void* memory = nullptr;
  check(gemmsmith_allocate(device.handle, bytes, &memory));
  return reinterpret_cast<Address>(memory);
}

void release(const Device& device, Address memory) {
  check(gemmsmith_free(device.handle, pointer(memory)));
}

void copy(const Device& device, Address target, Address source, size_t bytes) {
  check(gemmsmith_copy(device.handle, pointer(target), pointer(source), bytes));
}

void synchronize(const Device& device) { check(gemmsmith_synchronize(device.handle)); }

std::string gpu_architecture(int ordinal) {
  char name[256];
  check(gemmsmith_gpu_architecture(ordinal, name, sizeof name));
  return name;
}

std::string gpu_description(int ordinal) {
  char text[8192];
  check(gemmsmith_gpu_description(ordinal, text, sizeof text));
  return text;
}

}  // namespace

NB_MODULE(_native, module) {
  nb::set_leak_warnings(false);
  const nb::exception<NotBuiltError> not_built(module, "NotBuiltError", PyExc_RuntimeError);
  const nb::exception<NoDeviceError> no_device(module, "NoDeviceError", PyExc_RuntimeError);
  module.def("gpu_architecture", gpu_architecture);
  module.def("gpu_description", gpu_description);
  const nb::dict dtypes;
#define WITHOUT_COMPUTE_TYPES
#define TYPE(name, bytes, values, uses, accumulator, output, code, array) FNUZ(name, code, array)
#define FNUZ(name, code, array) dtypes[#array] = static_cast<int>(GEMMSMITH_##code);
#include "types.def"
  nb::list operands;
#define OPERAND(name, field, use, shape, ...) operands.append(nb::make_tuple(#field, #use, #shape));
#include "operands.def"
  module.attr("DTYPES") = dtypes;
  module.attr("OPERANDS") = operands;
  nb::class_<gemmsmith_problem>(module, "Problem")
      .def(nb::init<int64_t, int64_t, int64_t>())
      .def("set", set_operand)
      .def("take_weights",
           [](gemmsmith_problem& x, const PreparedMatrix& prepared) { x.b = prepared.b; })
      .def_prop_ro("layout", [](const gemmsmith_problem& x) {
        return std::string{"rc"[x.a.layout], "rcc"[x.b.layout], "rc"[x.d.layout]};
      });
  nb::class_<PreparedMatrix>(module, "PreparedMatrix")
      .def(nb::init<int, int64_t, int64_t, int64_t, int64_t>())
      .def_ro("bytes", &PreparedMatrix::bytes);
  nb::class_<Call>(module, "Call").def("__init__", construct);
  nb::class_<Device>(module, "Device")
      .def(nb::init<int, const char*>())
      .def(nb::init<const char*, const char*>())
      .def("workspace_size", workspace_size)
      .def("run", run, nb::call_guard<nb::gil_scoped_release>())
      .def("compute_units",
           [](const Device& device) { return gemmsmith_compute_units(device.handle); })
      .def("explain", explain)
      .def("arrange", arrange, nb::call_guard<nb::gil_scoped_release>())
      .def("allocate", allocate)
      .def("free", release)
      .def("copy", copy)
      .def("synchronize", synchronize);
  bind_experts(module);
  bind_replays(module);
}

}  // namespace gemmsmith::python
