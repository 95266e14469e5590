// Runs a call on tensors without Python, once Python has checked a call of the same form.
//
// Python's checks depend on types, ranks and options, and on which sizes are equal, but not on the
// sizes themselves, nor on strides or addresses. The C API checks every call as always.
#include <nanobind/ndarray.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <array>
#include <cstring>
#include <memory>
#include <numeric>
#include <unordered_map>
#include <utility>

#include "handles.hpp"
#include "operands.hpp"

namespace gemmsmith::python {
namespace {

constexpr size_t kMaxAxes = 8, kMaxTensors = 16, kMaxForms = 4096;

// How to run a call; eager.py explains them.
enum Flags : uint8_t { kUnlessWatched = 1, kUnlessCast = 2, kTransposeB = 4, kTransposeA = 8 };

struct Tensor : nb::dlpack::dltensor {
  void* address() const { return static_cast<char*>(data) + byte_offset; }
  Sizes sizes() const { return {shape, static_cast<size_t>(ndim)}; }
  // Counts from the last axis, which is 1. An axis that it lacks has a size of 1.
  int64_t size(int axis) const { return axis <= ndim ? shape[ndim - axis] : 1; }
};

// What version 1 of DLPack's C exchange API publishes in __dlpack_c_exchange_api__.
struct Exchange {
  uint32_t major, minor;
  void* unused[4];
  int (*view)(void* object, Tensor* tensor);
  int (*current_stream)(int32_t device_type, int32_t device_id, void** stream);
};

// Steals the reference that a Python C API call returned, and tests its truth.
bool is_true(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return PyObject_IsTrue(nb::steal(result).ptr()) == 1;
}

// The tensors of a call, a and b first, and a key for its form.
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
  Sizes batch() const { return {axes, batch_axes}; }

  // Views a or b as a matrix, whose rows are all axes but the last, at no cost in PyTorch.
  void view_as_matrix(int index, bool transposes) {
    Tensor& tensor = tensors[index];
    Axis lines;
    for (int axis = tensor.ndim - 2; axis >= 0; --axis) {
      is_plain &= lines.merge({tensor.shape[axis], tensor.strides[axis]});
    }
    const Axis columns{tensor.size(1), tensor.strides[tensor.ndim - 1]};
    const auto [first, second] = transposes ? std::pair(columns, lines) : std::pair(lines, columns);
    views[index] = {first.size, second.size, first.stride, second.stride};
    std::tie(tensor.ndim, tensor.shape) = std::pair(2, views[index].data());
    tensor.strides = tensor.shape + 2;
  }

  // Finds the problem's sizes, and adds to the key which of them each axis equals.
  void measure() {
    const Tensor &a = tensors[0], &b = tensors[1];
    std::tie(m, n, k) = std::tuple(rows ? rows->size(1) : a.size(2), b.size(1), a.size(1));
    for (int axis = std::max(a.ndim, b.ndim); axis > 2 && !offsets; --axis) {
      axes[batch_axes++] = a.size(axis) == 1 ? b.size(axis) : a.size(axis);
    }
    if (offsets) axes[batch_axes++] = offsets->size(1);
    const auto blocks = [](int64_t size, int block) { return (size + block - 1) / block; };
    const int64_t values = k * a.dtype.lanes;
    const int64_t sizes[] = {
        m, n, n / 2, blocks(m, 128), blocks(n, 128), blocks(values, 128), blocks(values, 32)};
    add(k == b.size(2));
    for (const Tensor& tensor : std::span(tensors, count)) {
      add(tensor.ndim);
      for (int axis = 1; axis <= tensor.ndim; ++axis) {
        const int64_t size = tensor.size(axis);
        const bool is_factor = &tensor <= &b;
        auto equals = static_cast<uint32_t>(std::min<int64_t>(size, 2));
        for (const int64_t other : is_factor ? Sizes() : sizes) equals += equals + (size == other);
        for (const int64_t other : is_factor&& axis <= 2 ? Sizes() : batch()) {
          equals += equals + (size == other);
        }
        add(equals);
      }
    }
  }

  char bytes[1024];
  Tensor tensors[kMaxTensors];
  size_t length = 0, count = 0, batch_axes = 0;
  int64_t m = 0, n = 0, k = 0, axes[kMaxAxes] = {};
  const Tensor *offsets = nullptr, *rows = nullptr;
  std::array<int64_t, 4> views[2];
  nb::handle out, last;  // the last tensor
  bool is_plain = true;  // nothing is lazily negated or of a subclass
  bool requires_grad = false;
};

// What Python made of a call. `allocate` takes a shape, strides and a dtype.
struct Form {
  const Device* device;
  const Call* call;
  std::vector<Role> roles;  // of the tensors, and then of the output if it is not among them
  int64_t gated_parts;
  nb::object allocate, dtype;
  nb::object layer;  // None, or how layer.py records the call
  nb::object kept;   // the device, the call, and the objects that the key names by their address
};

class Replays {
 public:
  // Each of `watchers` tells whether a tracer, a mode or a profiler is active. `raw_stream`, unless
  // it is None, gives a GPU's current stream in place of DLPack. `precision` gives the present
  // default of that keyword.
  Replays(const nb::module_& torch, nb::tuple watchers, nb::object raw_stream, nb::object precision)
      : tensor_(torch.attr("Tensor")),
        parameter_(torch.attr("nn").attr("Parameter")),
        uint8_(torch.attr("uint8")),
        is_grad_enabled_(torch.attr("is_grad_enabled")),
        is_autocast_enabled_(torch.attr("_C").attr("_is_any_autocast_enabled")),
        increment_version_(torch.attr("_C").attr("_increment_version")),
        saved_tensor_hooks_(
            torch.attr("_C").attr("_autograd").attr("_top_saved_tensors_default_hooks")),
        forward_ad_(torch.attr("autograd").attr("forward_ad")),
        is_neg_(tensor_.attr("is_neg")),
        requires_grad_(tensor_.attr("requires_grad")),
        raw_stream_(std::move(raw_stream)),
        precision_(std::move(precision)),
        watchers_(std::move(watchers)),
        exchange_(*static_cast<const Exchange*>(
            nb::cast<nb::capsule>(tensor_.attr("__dlpack_c_exchange_api__")).data())) {
    if (exchange_.major != 1) throw nb::import_error("PyTorch has an unknown version of DLPack");
  }

  void remember(nb::handle a, nb::handle b, nb::handle c, nb::handle offsets,
                const nb::dict& options, const Form& form) {
    Arguments arguments;
    if (!read(arguments, a, b, c, offsets, options)) return;
    arguments.measure();
    if (!arguments.is_plain) return;  // its key is too long
    if (forms_.size() >= kMaxForms) forms_.clear();
    forms_[std::string(arguments.key())] = std::make_shared<Form>(form);
  }

  // Returns the result, or None if Python must look at the call.
  nb::object run(nb::handle a, nb::handle b, nb::handle c, nb::handle offsets,
                 const nb::dict& options, int flags) const {
    Arguments given;
    if (is_watched(flags) || !read(given, a, b, c, offsets, options)) return nb::none();
    const auto [a_rank, b_rank] = std::pair(given.tensors[0].ndim, given.tensors[1].ndim);
    if (std::min(a_rank, b_rank) < 2 || (flags & kTransposeB && b_rank > 2)) return nb::none();
    if (flags & kTransposeA) given.view_as_matrix(0, true);
    if (flags & (kTransposeA | kTransposeB)) given.view_as_matrix(1, flags & kTransposeB);
    given.measure();
    const auto found = forms_.find(given.key());
    if (!given.is_plain || found == forms_.end()) return nb::none();
    // Allocating lets other threads run, and they may drop the form.
    const std::shared_ptr<const Form> form = found->second;
    const bool is_recorded = flags & kUnlessWatched && given.requires_grad &&
                             is_true(PyObject_CallNoArgs(is_grad_enabled_.ptr()));
    if (!is_recorded) return launch(*form, given);
    if (form->layer.is_none() || flags & kTransposeA) return nb::none();
    // A checkpoint's two runs must save the same view of b, whichever way each of them takes.
    if (flags & kTransposeB && !saved_tensor_hooks_(true).is_none()) return nb::none();
    const bool by_columns = given.tensors[1].strides[0] < given.tensors[1].strides[1];
    nb::object out = launch(*form, given);
    if (out.is_none()) return out;
    const nb::handle bias = given.count > 2 ? given.last : nb::handle(Py_None);
    return form->layer(nb::make_tuple(out, (flags & kTransposeB) != 0, by_columns), a, b, bias);
  }

 private:
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  bool is_watched(int flags) const {
    if (!(flags & kUnlessWatched)) return false;
    for (const nb::handle is_active : watchers_) {
      if (is_true(PyObject_CallNoArgs(is_active.ptr()))) return true;
    }
    const bool may_have_tangents = nb::cast<int>(nb::getattr(forward_ad_, level_)) >= 0;
    return may_have_tangents ||
           (flags & kUnlessCast && is_true(PyObject_CallNoArgs(is_autocast_enabled_.ptr())));
  }

  nb::object launch(const Form& form, const Arguments& given) const {
    gemmsmith_problem problem = *form.call->problems;
    std::tie(problem.m, problem.n, problem.k) = std::tuple(given.m, given.n, given.k);
    gemmsmith_call call = static_cast<const gemmsmith_call&>(*form.call);
    const Sizes batch = given.batch();
    call.problems = &problem;
    call.source_rows = given.rows ? given.tensors[0].size(2) : 0;
    call.count = std::reduce(batch.begin(), batch.end(), int64_t{1}, std::multiplies());
    auto take = [&, role = form.roles.begin()](const Tensor& x) mutable {
      if (&x != given.offsets && &x != given.rows) {
        return point_at(problem, *role++, x.address(), x.sizes(), {x.strides, x.sizes().size()},
                        batch);
      }
      (&x == given.rows ? call.rows : call.offsets) = static_cast<const int32_t*>(x.address());
      return x.strides[0] == 1;
    };
    if (!std::ranges::all_of(std::span(given.tensors, given.count), std::ref(take)))
      return nb::none();

    // The quick allocator serves only the current GPU.
    const nb::dlpack::device device = given.tensors[0].device;
    Tensor d, scratch{};
    nb::object out = nb::borrow(given.out), workspace;
    if (!out) {
      size_t rank = call.grouping == GEMMSMITH_RAGGED_M ? 0 : batch.size();
      int64_t shape[kMaxAxes];
      std::ranges::copy(batch, shape);
      shape[rank++] = given.m;
      shape[rank++] = given.n / form.gated_parts;
      out = allocate(form, {shape, rank}, form.dtype, d);
      if (d.device.device_id != device.device_id || !take(d)) return nb::none();
    }
    size_t bytes = 0;
    gemmsmith_status status = gemmsmith_workspace_size(form.device->handle, &call, &bytes);
    if (status != GEMMSMITH_OK) return nb::none();
    if (const auto size = static_cast<int64_t>(bytes)) {
      workspace = allocate(form, {&size, 1}, uint8_, scratch);
      if (scratch.device.device_id != device.device_id) return nb::none();
    }
    void* const stream = current_stream(device);
    {
      const nb::gil_scoped_release unlocked;  // a launch blocks when the GPU's queue is full
      status = gemmsmith_run(form.device->handle, &call, scratch.address(), bytes, stream);
    }
    if (status == GEMMSMITH_NOT_BUILT) return nb::none();
    check(status);
    if (given.out) increment_version_(nb::make_tuple(out));
    return out;
  }

  bool read(Arguments& arguments, nb::handle a, nb::handle b, nb::handle c, nb::handle offsets,
            const nb::dict& options) const {
    if (!is_tensor(a) || !is_tensor(b)) return false;
    for (const nb::handle value : {a, b, c, offsets}) add(arguments, value);
    if (is_tensor(offsets) && arguments.is_plain)
      arguments.offsets = &arguments.tensors[arguments.count - 1];
    for (const auto [name, value] : options) {
      add(arguments, name);
      add(arguments, value);
      if (!is_tensor(value) || !arguments.is_plain) continue;
      if (name.equal(out_)) arguments.out = value;
      if (arguments.offsets && name.equal(rows_))
        arguments.rows = &arguments.tensors[arguments.count - 1];
    }
    if (arguments.is_plain && arguments.tensors[0].dtype == nb::dtype<float>())
      add(arguments, precision_());
    return arguments.is_plain;
  }

  void add(Arguments& arguments, nb::handle value) const {
    arguments.add(is_tensor(value) ? tensor_.ptr() : value.type().ptr());
    if (is_tensor(value)) {
      add_tensor(arguments, value);
    } else if (PyFloat_CheckExact(value.ptr())) {
      arguments.add(PyFloat_AS_DOUBLE(value.ptr()));
    } else if (PyUnicode_CheckExact(value.ptr())) {
      const std::string_view text = nb::cast<std::string_view>(value);
      arguments.add(text.data(), text.size() + 1);
    } else if (PyDict_CheckExact(value.ptr())) {
      arguments.add(nb::len(value));
      for (const auto [name, each] : nb::borrow<nb::dict>(value)) {
        arguments.is_plain &= !PyDict_CheckExact(each.ptr());
        for (const nb::handle x : {name, each}) {
          if (arguments.is_plain) add(arguments, x);
        }
      }
    } else {
      arguments.add(value.ptr());
      // Arrays and subclasses of tensors can change while their address stays.
      arguments.is_plain &= !PyMapping_Check(value.ptr());
    }
  }

  void add_tensor(Arguments& arguments, nb::handle value) const {
    // Calling the type's descriptor directly saves the attribute look-up.
    PyObject* const property = requires_grad_.ptr();
    arguments.requires_grad |=
        is_true(Py_TYPE(property)->tp_descr_get(property, value.ptr(), nullptr));
    arguments.is_plain &=
        arguments.count < kMaxTensors && !is_true(PyObject_CallOneArg(is_neg_.ptr(), value.ptr()));
    if (!arguments.is_plain) return;
    arguments.last = value;
    Tensor& tensor = arguments.tensors[arguments.count++];
    if (exchange_.view(value.ptr(), &tensor) != 0 || std::cmp_greater(tensor.ndim, kMaxAxes)) {
      PyErr_Clear();  // Python has the better message
      arguments.is_plain = false;
    }
    arguments.add(tensor.device);
    arguments.add(tensor.dtype);
  }

  nb::object allocate(const Form& form, Sizes sizes, nb::handle dtype, Tensor& view) const {
    const auto rank = static_cast<Py_ssize_t>(sizes.size());
    const nb::object shape = nb::steal(PyTuple_New(rank)), strides = nb::steal(PyTuple_New(rank));
    for (int64_t axis = rank - 1, stride = 1; axis >= 0;
         stride *= std::max<int64_t>(sizes[axis--], 1)) {
      PyTuple_SET_ITEM(shape.ptr(), axis, PyLong_FromLongLong(sizes[axis]));
      PyTuple_SET_ITEM(strides.ptr(), axis, PyLong_FromLongLong(stride));
    }
    nb::object tensor = form.allocate(shape, strides, dtype);
    if (exchange_.view(tensor.ptr(), &view) != 0) throw nb::python_error();
    return tensor;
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

  // A subclass may mean anything.
  bool is_tensor(nb::handle value) const {
    return value.type().is(tensor_) || value.type().is(parameter_);
  }

  nb::object tensor_, parameter_, uint8_, is_grad_enabled_, is_autocast_enabled_;
  nb::object increment_version_, saved_tensor_hooks_, forward_ad_, is_neg_, requires_grad_,
      raw_stream_, precision_;
  nb::tuple watchers_;
  const Exchange& exchange_;
  nb::object out_ = nb::str("out"), rows_ = nb::str("rows"),
             level_ = nb::steal(PyUnicode_InternFromString("_current_level"));
  std::unordered_map<std::string, std::shared_ptr<const Form>, Hash, std::equal_to<>> forms_;
};

}  // namespace

void bind_replays(nb::module_& module) {
  const auto any = nb::arg().none();
  const auto given = nb::arg();
  nb::class_<Form>(module, "Form")
      .def(nb::init<const Device*, const Call*, std::vector<Role>, int64_t, nb::object, nb::object,
                    nb::object, nb::object>(),
           given, given, given, given, given, given, any, given);
  nb::class_<Replays>(module, "Replays")
      .def(nb::init<const nb::module_&, nb::tuple, nb::object, nb::object>(), given, given, any,
           given)
      .def("remember", &Replays::remember, any, any, any, any, given, given)
      .def("run", &Replays::run, any, any, any, any, given, given);
}

}  // namespace gemmsmith::python
