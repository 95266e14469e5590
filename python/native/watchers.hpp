// Whether something in PyTorch must see every operator, even on plain tensors.
#pragma once

#include <dlfcn.h>
#include <nanobind/nanobind.h>

#include <array>
#include <cstdint>
#include <optional>

namespace gemmsmith::python {

namespace nb = nanobind;

// Steals the reference that a Python C API call returned, and tests its truth.
inline bool is_true(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return PyObject_IsTrue(nb::steal(result).ptr()) == 1;
}

class Watchers {
 public:
  // Each of `tracers` tells whether a tracer, a transform or a dispatch mode is active.
  Watchers(const nb::module_& torch, nb::tuple tracers)
      : tracers_(std::move(tracers)),
        autocast_(torch.attr("_C").attr("_is_any_autocast_enabled")),
        function_modes_(torch.attr("_C").attr("_len_torch_function_stack")),
        profiler_(torch.attr("_C").attr("_autograd").attr("_profiler_enabled")),
        forward_ad_(torch.attr("autograd").attr("forward_ad")),
        c10_(dlopen("libc10.so", RTLD_LAZY | RTLD_NOLOAD)) {}

  bool are_active(bool counts_autocast) const {
    const bool may_have_tangents = nb::cast<int>(nb::getattr(forward_ad_, level_)) >= 0;
    if (may_have_tangents || is_active(function_modes_) || is_active(profiler_)) return true;
    // The others act through the thread's dispatch keys, so the same keys give the same answer.
    thread_local const auto* const keys =
        static_cast<const Keys*>(dlsym(c10_, "_ZN3c104impl26raw_local_dispatch_key_setE"));
    if (keys != nullptr && *keys == idle_[counts_autocast]) return false;
    for (const nb::handle tracer : tracers_) {
      if (is_active(tracer)) return true;
    }
    if (counts_autocast && is_active(autocast_)) return true;
    if (keys != nullptr) idle_[counts_autocast] = *keys;
    return false;
  }

 private:
  using Keys = std::array<uint64_t, 2>;  // c10::impl::PODLocalDispatchKeySet

  static bool is_active(nb::handle ask) { return is_true(PyObject_CallNoArgs(ask.ptr())); }

  nb::tuple tracers_;
  nb::object autocast_, function_modes_, profiler_, forward_ad_;
  nb::object level_ = nb::steal(PyUnicode_InternFromString("_current_level"));
  void* c10_;
  mutable std::optional<Keys> idle_[2];  // the last under which nothing was active
};

}  // namespace gemmsmith::python
