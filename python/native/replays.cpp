// Repeats a tensor call without the Python that checked it.
//
// Python's checks depend on shapes, strides, types and options, never on addresses. So a call that
// matches an earlier one in those only needs new pointers, which the C API then checks as always.
#include <nanobind/ndarray.h>
#include <nanobind/stl/string_view.h>

#include <cstring>
#include <memory>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "handles.hpp"

namespace gemmsmith::python {
namespace {

using Tensor = nb::dlpack::dltensor;

// What version 1 of DLPack's C exchange API publishes in __dlpack_c_exchange_api__.
struct Exchange {
  uint32_t major, minor;
  void* unused[4];
  int (*view)(void* object, Tensor* tensor);
  int (*current_stream)(int32_t device_type, int32_t device_id, void** stream);
};

nb::str interned(const char* text) { return nb::steal<nb::str>(PyUnicode_InternFromString(text)); }

// Steals the reference that a Python C API call returned, and tests its truth.
bool is_true(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return PyObject_IsTrue(nb::steal(result).ptr()) == 1;
}

class Replays {
 public:
  // Only tensors of exactly these types are read; a subclass may mean anything. Each of `watchers`
  // tells whether a tracer, a mode or a profiler is active. `raw_stream`, unless it is None, gives
  // a GPU's current stream in place of DLPack.
  Replays(const nb::capsule& exchange, nb::object tensor, nb::object parameter,
          nb::object is_grad_enabled, nb::object increment_version, nb::tuple watchers,
          nb::object forward_ad, nb::object raw_stream)
      : exchange_(*static_cast<const Exchange*>(exchange.data())),
        tensor_(std::move(tensor)),
        parameter_(std::move(parameter)),
        is_grad_enabled_(std::move(is_grad_enabled)),
        increment_version_(std::move(increment_version)),
        watchers_(std::move(watchers)),
        forward_ad_(std::move(forward_ad)),
        raw_stream_(std::move(raw_stream)),
        is_neg_(tensor_.attr("is_neg")),
        requires_grad_(tensor_.attr("requires_grad")) {
    if (exchange_.major != 1) throw nb::import_error("PyTorch has an unknown version of DLPack");
  }

  // `new_output` makes the result, unless the options give one.
  void remember(nb::handle a, nb::handle b, nb::handle c, nb::handle offsets,
                const nb::dict& options, const Device& device, nb::handle call, size_t bytes,
                nb::handle new_output, nb::handle new_workspace) {
    const Arguments arguments = read(a, b, c, offsets, options);
    if (!arguments.is_plain) return;
    if (entries_.size() >= kCapacity) entries_.clear();
    nb::list kept;
    for (const auto [name, value] : options) {
      kept.append(name);
      if (!is_tensor(value) && !name.is(inputs_)) kept.append(value);
    }
    entries_[std::string(arguments.key())] = std::make_shared<Entry>(
        Entry{device.handle, nb::cast<const Call*>(call), bytes, nb::borrow(new_output),
              nb::borrow(new_workspace), nb::make_tuple(call, kept)});
  }

  // Returns the result, or None if no such call is remembered.
  nb::object run(nb::handle a, nb::handle b, nb::handle c, nb::handle offsets,
                 const nb::dict& options) const {
    const Arguments arguments = read(a, b, c, offsets, options);
    const auto found = entries_.find(arguments.key());
    if (!arguments.is_plain || found == entries_.end()) return nb::none();
    // Allocating lets other threads run, and they may drop the entry.
    const std::shared_ptr<const Entry> entry = found->second;
    nb::object out = arguments.out ? nb::borrow(arguments.out) : entry->new_output();
    const nb::object workspace = entry->bytes > 0 ? entry->new_workspace() : nb::object();
    const std::optional<void*> d = arguments.out ? arguments.d : address_on(arguments, out);
    const std::optional<void*> scratch = workspace ? address_on(arguments, workspace) : nullptr;
    if (!d || !scratch) return nb::none();

    gemmsmith_problem problem = *entry->call->problems;
    problem.a.data = arguments.a;
    problem.b.data = arguments.b;
    problem.c.data = arguments.c;
    problem.d.data = *d;
    problem.bias.data = arguments.bias;
    (problem.blocks_a.data ? problem.blocks_a.data : problem.scale_a.data) = arguments.scale_a;
    (problem.blocks_b.data ? problem.blocks_b.data : problem.scale_b.data) = arguments.scale_b;
    problem.scale_d.data = arguments.scale_out;
    for (int i = 0; i < GEMMSMITH_MAX_INPUTS; ++i) problem.inputs[i].data = arguments.inputs[i];
    gemmsmith_call call = static_cast<const gemmsmith_call&>(*entry->call);
    call.problems = &problem;
    call.offsets = static_cast<const int32_t*>(arguments.offsets);

    void* const stream = current_stream(arguments.device);
    {
      const nb::gil_scoped_release unlocked;  // a launch blocks when the GPU's queue is full
      check(gemmsmith_run(entry->device, &call, *scratch, entry->bytes, stream));
    }
    if (arguments.out) increment_version_(out);
    return out;
  }

  // Also returns None if a tracer, mode or profiler needs the call to go through PyTorch's
  // dispatcher.
  nb::object run_unless_watched(nb::handle a, nb::handle b, nb::handle c, nb::handle offsets,
                                const nb::dict& options) const {
    for (const nb::handle is_active : watchers_) {
      if (is_true(PyObject_CallNoArgs(is_active.ptr()))) return nb::none();
    }
    const bool may_have_tangents = nb::cast<int>(nb::getattr(forward_ad_, level_)) >= 0;
    return may_have_tangents ? nb::none() : run(a, b, c, offsets, options);
  }

 private:
  static constexpr size_t kCapacity = 4096;

  struct Entry {
    gemmsmith_device* device;
    const Call* call;
    size_t bytes;
    nb::object new_output, new_workspace;
    nb::object kept;  // the call, and the objects that the key names by their address
  };

  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  struct Arguments {
    void add(const void* data, size_t size) {
      is_plain &= length + size <= sizeof bytes;
      if (is_plain) std::memcpy(bytes + std::exchange(length, length + size), data, size);
    }
    template <class T>
    void add(T value) {
      add(&value, sizeof(T));
    }
    std::string_view key() const { return {bytes, length}; }

    char bytes[1024];
    size_t length = 0;
    nb::dlpack::device device;
    bool is_plain = true;  // nothing needs a gradient or is lazily negated
    void *a{}, *b{}, *c{}, *d{}, *offsets{}, *bias{}, *scale_a{}, *scale_b{}, *scale_out{};
    void* inputs[GEMMSMITH_MAX_INPUTS]{};
    nb::handle out;
  };

  Arguments read(nb::handle a, nb::handle b, nb::handle c, nb::handle offsets,
                 const nb::dict& options) const {
    Arguments arguments;
    arguments.a = add(arguments, a);
    arguments.b = add(arguments, b);
    arguments.c = add(arguments, c);
    arguments.offsets = add(arguments, offsets);
    arguments.is_plain &= is_tensor(a) && is_tensor(b) && (c.is_none() || is_tensor(c)) &&
                          (offsets.is_none() || is_tensor(offsets));
    for (const auto [name, value] : options) {
      arguments.add(name.ptr());
      if (name.is(inputs_) && PyDict_CheckExact(value.ptr())) {
        add_inputs(arguments, nb::borrow<nb::dict>(value));
        continue;
      }
      void* const data = add(arguments, value);
      if (!is_tensor(value)) continue;
      if (name.is(out_)) {
        arguments.out = value;
        arguments.d = data;
      } else if (name.is(bias_)) {
        arguments.bias = data;
      } else if (name.is(scale_a_)) {
        arguments.scale_a = data;
      } else if (name.is(scale_b_)) {
        arguments.scale_b = data;
      } else if (name.is(scale_out_)) {
        arguments.scale_out = data;
      } else {
        arguments.is_plain = false;  // such as an alpha in a tensor, whose value may change
      }
    }
    return arguments;
  }

  // A call is remembered only if these are in the epilogue's order.
  void add_inputs(Arguments& arguments, const nb::dict& inputs) const {
    arguments.is_plain &= inputs.size() <= GEMMSMITH_MAX_INPUTS;
    void** next = arguments.inputs;
    for (const auto [name, value] : inputs) {
      if (!arguments.is_plain) return;
      add(arguments, name);
      *next++ = add(arguments, value);
    }
  }

  // Adds a value to the key. Returns its data if it is a tensor.
  void* add(Arguments& arguments, nb::handle value) const {
    if (!is_tensor(value)) {
      arguments.add(value.type().ptr());
      if (PyFloat_CheckExact(value.ptr())) {
        arguments.add(PyFloat_AS_DOUBLE(value.ptr()));
      } else if (PyUnicode_CheckExact(value.ptr())) {
        const std::string_view text = nb::cast<std::string_view>(value);
        arguments.add(text.size());
        arguments.add(text.data(), text.size());
      } else {
        arguments.add(value.ptr());
        // Arrays and tensors can change while their address stays.
        arguments.is_plain &= !PyMapping_Check(value.ptr());
      }
      return nullptr;
    }
    if (is_true(PyObject_CallOneArg(is_neg_.ptr(), value.ptr())) ||
        (requires_grad(value) && is_true(PyObject_CallNoArgs(is_grad_enabled_.ptr())))) {
      arguments.is_plain = false;
      return nullptr;
    }
    Tensor tensor;
    if (exchange_.view(value.ptr(), &tensor) != 0) {  // Python has the better message
      PyErr_Clear();
      arguments.is_plain = false;
      return nullptr;
    }
    arguments.device = tensor.device;
    arguments.add(tensor_.ptr());
    arguments.add(tensor.device);
    arguments.add(tensor.dtype);
    arguments.add(tensor.ndim);
    for (int axis = 0; axis < tensor.ndim; ++axis) {
      arguments.add(tensor.shape[axis]);
      arguments.add(tensor.strides[axis]);
    }
    // Alignment decides the kernel, and so the workspace.
    arguments.add(reinterpret_cast<std::uintptr_t>(address(tensor)) % 16);
    return address(tensor);
  }

  void* current_stream(nb::dlpack::device device) const {
    if (!raw_stream_.is_none() && device.device_type != nb::device::cpu::value) {
      return reinterpret_cast<void*>(nb::cast<std::uintptr_t>(raw_stream_(device.device_id)));
    }
    void* stream = nullptr;
    if (exchange_.current_stream(device.device_type, device.device_id, &stream) != 0) {
      throw nb::python_error();
    }
    return stream;
  }

  bool is_tensor(nb::handle value) const {
    return value.type().is(tensor_) || value.type().is(parameter_);
  }

  // Calls the type's descriptor directly, which saves the attribute look-up.
  bool requires_grad(nb::handle tensor) const {
    PyObject* const property = requires_grad_.ptr();
    return is_true(Py_TYPE(property)->tp_descr_get(property, tensor.ptr(), nullptr));
  }

  // The address of a new tensor, or nothing if it was allocated on a different GPU from the
  // operands.
  std::optional<void*> address_on(const Arguments& arguments, nb::handle allocated) const {
    Tensor tensor;
    if (exchange_.view(allocated.ptr(), &tensor) != 0) throw nb::python_error();
    if (tensor.device.device_id != arguments.device.device_id) return std::nullopt;
    return address(tensor);
  }

  static void* address(const Tensor& tensor) {
    return static_cast<char*>(tensor.data) + tensor.byte_offset;
  }

  const Exchange& exchange_;
  nb::object tensor_, parameter_, is_grad_enabled_, increment_version_;
  nb::tuple watchers_;
  nb::object forward_ad_, raw_stream_, is_neg_, requires_grad_;
  nb::str out_ = interned("out"), bias_ = interned("bias"), scale_a_ = interned("scale_a"),
          scale_b_ = interned("scale_b"), scale_out_ = interned("scale_out"),
          inputs_ = interned("inputs"), level_ = interned("_current_level");
  std::unordered_map<std::string, std::shared_ptr<const Entry>, Hash, std::equal_to<>> entries_;
};

}  // namespace

void bind_replays(nb::module_& module) {
  const auto any = nb::arg().none();
  const auto given = nb::arg();
  nb::class_<Replays>(module, "Replays")
      .def(nb::init<const nb::capsule&, nb::object, nb::object, nb::object, nb::object, nb::tuple,
                    nb::object, nb::object>(),
           given, given, given, given, given, given, given, any)
      .def("remember", &Replays::remember, any, any, any, any, given, given, given, given, given,
           given)
      .def("run", &Replays::run, any, any, any, any, given)
      .def("run_unless_watched", &Replays::run_unless_watched, any, any, any, any, given);
}

}  // namespace gemmsmith::python
