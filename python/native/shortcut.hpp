// Lets native code answer the calls of a Python function before its frame is made, which takes a
// fifteenth of a small GEMM's host time. It stays a Python function, which torch.compile can trace.
#pragma once

#include <nanobind/nanobind.h>

#include <exception>
#include <optional>
#include <span>

namespace gemmsmith::python {

namespace nb = nanobind;

// `Answer` takes the positional arguments and the keywords. It returns None to run the function.
template <class Answer>
class Shortcut {
 public:
  static void install(nb::handle function, Answer answer) {
    auto* const object = reinterpret_cast<PyFunctionObject*>(function.ptr());
    if (object->vectorcall != enter) original_ = object->vectorcall;
    answer_.emplace(answer);
#if PY_VERSION_HEX >= 0x030c0000
    PyFunction_SetVectorcall(object, enter);
#else
    object->vectorcall = enter;  // 3.11 passes it by in calls from Python code
#endif
  }

 private:
  static PyObject* enter(PyObject* function, PyObject* const* values, size_t count,
                         PyObject* names) {
    // torch.compile is waiting for a frame if it has replaced their evaluator.
    if (_PyInterpreterState_GetEvalFrameFunc(PyInterpreterState_Get()) !=
        _PyEval_EvalFrameDefault) {
      return original_(function, values, count, names);
    }
    try {
      const std::span positional(values, PyVectorcall_NARGS(count));
      nb::dict keywords;
      for (Py_ssize_t i = 0; names != nullptr && i < PyTuple_GET_SIZE(names); ++i) {
        keywords[nb::handle(PyTuple_GET_ITEM(names, i))] =
            nb::handle(values[positional.size() + i]);
      }
      nb::object result = (*answer_)(positional, keywords);
      return result.is_none() ? original_(function, values, count, names) : result.release().ptr();
    } catch (...) {  // nanobind turns what its own functions throw into Python's exceptions
      const auto raise = [error = std::current_exception()] { std::rethrow_exception(error); };
      return PyObject_CallNoArgs(nb::cpp_function(raise).ptr());
    }
  }

  static inline vectorcallfunc original_;
  static inline std::optional<Answer> answer_;
};

}  // namespace gemmsmith::python
