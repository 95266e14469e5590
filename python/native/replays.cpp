// Runs a call on tensors without Python, once Python has checked a call of the same form.
//
// Python's checks depend on types, ranks and options, and on which sizes are equal, but not on the
// sizes themselves, nor on strides or addresses. The C API checks every call as always.
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <array>
#include <numeric>

#include "shortcut.hpp"
#include "tensors.hpp"

namespace gemmsmith::python {
namespace {

// The tensors are a and b, and then the others.
struct Arguments : Keyed {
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

  size_t batch_axes = 0;
  int64_t m = 0, n = 0, k = 0, axes[kMaxAxes] = {};
  const Tensor *offsets = nullptr, *rows = nullptr;
  std::array<int64_t, 4> views[2];
  nb::handle out;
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
  // `precision` gives the present default of that keyword.
  Replays(Torch torch, nb::object precision)
      : torch_(std::move(torch)), precision_(std::move(precision)) {}

  void remember(nb::handle a, nb::handle b, nb::handle c, nb::handle offsets,
                const nb::dict& options, const Form& form) {
    Arguments arguments;
    if (!read(arguments, a, b, c, offsets, options)) return;
    arguments.measure();
    forms_.remember(arguments, form);
  }

  // Returns the result, or None if Python must look at the call.
  nb::object run(nb::handle a, nb::handle b, nb::handle c, nb::handle offsets,
                 const nb::dict& options, int flags) const {
    Arguments given;
    if (torch_.is_watched(flags) || !read(given, a, b, c, offsets, options)) return nb::none();
    const auto [a_rank, b_rank] = std::pair(given.tensors[0].ndim, given.tensors[1].ndim);
    if (std::min(a_rank, b_rank) < 2 || (flags & kTransposeB && b_rank > 2)) return nb::none();
    if (flags & kTransposeA) given.view_as_matrix(0, true);
    if (flags & (kTransposeA | kTransposeB)) given.view_as_matrix(1, flags & kTransposeB);
    given.measure();
    const auto form = forms_.find(given);
    if (!form) return nb::none();
    if (!torch_.is_recorded(given, flags)) return launch(*form, given);
    if (form->layer.is_none() || flags & kTransposeA) return nb::none();
    // A checkpoint's two runs must save the same view of b, whichever way each of them takes.
    if (flags & kTransposeB && torch_.has_saved_tensor_hooks()) return nb::none();
    const bool by_columns = given.tensors[1].strides[0] < given.tensors[1].strides[1];
    nb::object out = launch(*form, given);
    if (out.is_none()) return out;
    const nb::handle bias = given.count > 2 ? given.last : nb::handle(Py_None);
    return form->layer(nb::make_tuple(out, (flags & kTransposeB) != 0, by_columns), a, b, bias);
  }

  // `gemm` takes a, b and c. Among the keywords, c is in no form's key, and so goes to Python.
  void answer_for(nb::handle gemm) const {
    const auto answer = [this](std::span<PyObject* const> given,
                               const nb::dict& options) -> nb::object {
      if (given.size() < 2 || given.size() > 3 || !torch_.is_tensor(given[1])) return nb::none();
      return run(given[0], given[1], given.size() > 2 ? given[2] : Py_None, Py_None, options,
                 kUnlessWatched | kUnlessCast);
    };
    Shortcut<decltype(answer)>::install(gemm, answer);
  }

 private:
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
    Tensor d;
    nb::object out = nb::borrow(given.out);
    if (!out) {
      size_t rank = call.grouping == GEMMSMITH_RAGGED_M ? 0 : batch.size();
      int64_t shape[kMaxAxes];
      std::ranges::copy(batch, shape);
      shape[rank++] = given.m;
      shape[rank++] = given.n / form.gated_parts;
      out = torch_.allocate(form.allocate, {shape, rank}, form.dtype, d);
      if (d.device.device_id != device.device_id || !take(d)) return nb::none();
    }
    gemmsmith_device* const handle = form.device->handle;
    const auto measure = [&](size_t* bytes) {
      return gemmsmith_workspace_size(handle, &call, bytes);
    };
    const auto run = [&](auto... rest) { return gemmsmith_run(handle, &call, rest...); };
    if (!torch_.launch(form.allocate, device, measure, run)) return nb::none();
    if (given.out) torch_.increment_version(out);
    return out;
  }

  bool read(Arguments& arguments, nb::handle a, nb::handle b, nb::handle c, nb::handle offsets,
            const nb::dict& options) const {
    if (!torch_.is_tensor(a) || !torch_.is_tensor(b)) return false;
    for (const nb::handle value : {a, b, c, offsets}) torch_.add(arguments, value);
    if (torch_.is_tensor(offsets) && arguments.is_plain)
      arguments.offsets = &arguments.tensors[arguments.count - 1];
    for (const auto [name, value] : options) {
      torch_.add(arguments, name);
      torch_.add(arguments, value);
      if (!torch_.is_tensor(value) || !arguments.is_plain) continue;
      if (name.equal(out_)) arguments.out = value;
      if (arguments.offsets && name.equal(rows_))
        arguments.rows = &arguments.tensors[arguments.count - 1];
    }
    if (arguments.is_plain && arguments.tensors[0].dtype == nb::dtype<float>())
      torch_.add(arguments, precision_());
    return arguments.is_plain;
  }

  Torch torch_;
  nb::object precision_, out_ = nb::str("out"), rows_ = nb::str("rows");
  Forms<Form> forms_;
};

}  // namespace

void bind_replays(nb::module_& module) {
  const auto any = nb::arg().none();
  const auto given = nb::arg();
  nb::class_<Form>(module, "Form")
      .def(nb::init<const Device*, const Call*, std::vector<Role>, int64_t, nb::object, nb::object,
                    nb::object, nb::object>(),
           given, given, given, given, given, given, any, given);
  nb::class_<Torch>(module, "Torch")
      .def(nb::init<const nb::module_&, nb::tuple, nb::object>(), given, given, any);
  nb::class_<Replays>(module, "Replays")
      .def(nb::init<Torch, nb::object>())
      .def("answer_for", &Replays::answer_for, nb::keep_alive<2, 1>())
      .def("remember", &Replays::remember, any, any, any, any, given, given)
      .def("run", &Replays::run, any, any, any, any, given, given);
}

}  // namespace gemmsmith::python
