// PyTorch's tensors and state, for the calls that skip Python once it has checked their form.
#pragma once

#include <nanobind/ndarray.h>
#include <nanobind/stl/string_view.h>

#include <cstring>
#include <memory>
#include <unordered_map>
#include <utility>

#include "handles.hpp"
#include "operands.hpp"
#include "watchers.hpp"

namespace gemmsmith::python {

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

// The tensors of a call, and a key for its form.
struct Keyed {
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
  Tensor tensors[kMaxTensors];
  size_t length = 0, count = 0;
  nb::handle last;       // the last tensor
  bool is_plain = true;  // nothing is lazily negated or of a subclass, and the key fits
  bool requires_grad = false;
};

// Allocating lets other threads run, and they may drop a form, so a call shares its own.
template <class Form>
class Forms {
 public:
  void remember(const Keyed& call, const Form& form) {
    if (!call.is_plain) return;
    if (forms_.size() >= kMaxForms) forms_.clear();
    forms_[std::string(call.key())] = std::make_shared<Form>(form);
  }
  std::shared_ptr<const Form> find(const Keyed& call) const {
    const auto found = forms_.find(call.key());
    return call.is_plain && found != forms_.end() ? found->second : nullptr;
  }

 private:
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  std::unordered_map<std::string, std::shared_ptr<const Form>, Hash, std::equal_to<>> forms_;
};

// The arguments of recent allocations, since making them takes a fifth as long as allocating.
class Allocations {
 public:
  // A shape, the strides that leave no gaps, and a dtype.
  nb::object arguments(Sizes sizes, nb::handle dtype) {
    size_t hash = 0;
    for (const int64_t size : sizes) hash = (hash + size) * 0x9e3779b97f4a7c15;
    Slot& slot = slots_[hash >> (64 - kSlotBits)];
    if (slot.dtype.is(dtype) && std::ranges::equal(slot.sizes, sizes)) return slot.arguments;
    const auto rank = static_cast<Py_ssize_t>(sizes.size());
    const nb::object shape = nb::steal(PyTuple_New(rank)), strides = nb::steal(PyTuple_New(rank));
    for (int64_t axis = rank - 1, stride = 1; axis >= 0;
         stride *= std::max<int64_t>(sizes[axis--], 1)) {
      PyTuple_SET_ITEM(shape.ptr(), axis, PyLong_FromLongLong(sizes[axis]));
      PyTuple_SET_ITEM(strides.ptr(), axis, PyLong_FromLongLong(stride));
    }
    slot.arguments = nb::make_tuple(shape, strides, dtype);
    slot.sizes.assign(sizes.begin(), sizes.end());
    slot.dtype = dtype;
    return slot.arguments;
  }

 private:
  static constexpr int kSlotBits = 6;
  struct Slot {
    std::vector<int64_t> sizes;
    nb::handle dtype;
    nb::object arguments;
  } slots_[1 << kSlotBits];
};

class Torch {
 public:
  // `raw_stream`, unless it is None, gives a GPU's current stream in place of DLPack.
  Torch(const nb::module_& torch, nb::tuple tracers, nb::object raw_stream)
      : tensor_(torch.attr("Tensor")),
        parameter_(torch.attr("nn").attr("Parameter")),
        uint8_(torch.attr("uint8")),
        is_grad_enabled_(torch.attr("is_grad_enabled")),
        increment_version_(torch.attr("_C").attr("_increment_version")),
        saved_tensor_hooks_(
            torch.attr("_C").attr("_autograd").attr("_top_saved_tensors_default_hooks")),
        is_neg_(tensor_.attr("is_neg")),
        requires_grad_(tensor_.attr("requires_grad")),
        raw_stream_(std::move(raw_stream)),
        watchers_(torch, std::move(tracers)),
        exchange_(*static_cast<const Exchange*>(
            nb::cast<nb::capsule>(tensor_.attr("__dlpack_c_exchange_api__")).data())) {
    if (exchange_.major != 1) throw nb::import_error("PyTorch has an unknown version of DLPack");
  }

  bool is_watched(int flags) const {
    return flags & kUnlessWatched && watchers_.are_active(flags & kUnlessCast);
  }

  bool is_recorded(const Keyed& call, int flags) const {
    return flags & kUnlessWatched && call.requires_grad &&
           is_true(PyObject_CallNoArgs(is_grad_enabled_.ptr()));
  }
  bool has_saved_tensor_hooks() const { return !saved_tensor_hooks_(true).is_none(); }
  void increment_version(nb::handle tensor) const { increment_version_(nb::make_tuple(tensor)); }

  void add(Keyed& arguments, nb::handle value) const {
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

  // `allocator` takes a shape, strides and a dtype.
  nb::object allocate(nb::handle allocator, Sizes sizes, nb::handle dtype, Tensor& view) const {
    const nb::object arguments = allocations_.arguments(sizes, dtype);
    nb::object tensor = nb::steal(PyObject_Call(allocator.ptr(), arguments.ptr(), nullptr));
    if (!tensor || exchange_.view(tensor.ptr(), &view) != 0) throw nb::python_error();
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

  // Calls `measure` for the size of a workspace, and `run` with one and the current stream. False
  // if Python must look at the call.
  template <class Measure, class Run>
  bool launch(nb::handle allocator, nb::dlpack::device device, Measure measure, Run run) const {
    size_t bytes = 0;
    if (measure(&bytes) != GEMMSMITH_OK) return false;
    Tensor scratch{};
    nb::object workspace;
    if (const auto size = static_cast<int64_t>(bytes)) {
      workspace = allocate(allocator, {&size, 1}, uint8_, scratch);
      if (scratch.device.device_id != device.device_id) return false;
    }
    void* const stream = current_stream(device);
    gemmsmith_status status = GEMMSMITH_OK;
    {
      const nb::gil_scoped_release unlocked;  // a launch blocks when the GPU's queue is full
      status = run(scratch.address(), bytes, stream);
    }
    if (status == GEMMSMITH_NOT_BUILT) return false;
    check(status);
    return true;
  }

 private:
  void add_tensor(Keyed& arguments, nb::handle value) const {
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

  nb::object tensor_, parameter_, uint8_, is_grad_enabled_, increment_version_;
  nb::object saved_tensor_hooks_, is_neg_, requires_grad_, raw_stream_;
  Watchers watchers_;
  mutable Allocations allocations_;
  const Exchange& exchange_;
};

}  // namespace gemmsmith::python
