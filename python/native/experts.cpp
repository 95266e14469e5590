// gemmsmith_moe as Python sees it; calls/experts.py lists the operands.
#include <nanobind/stl/array.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "handles.hpp"

namespace gemmsmith::python {
namespace {

// An address, a dtype and the strides of a batch, a row and a column; or prepared weights.
gemmsmith_matrix matrix_of(const nb::tuple& fields) {
  gemmsmith_matrix matrix{};
  if (fields.size() == 2) {
    matrix = nb::cast<const PreparedMatrix&>(fields[1]).b;
  } else {
    const auto [_, dtype, batch, rows, columns] = nb::cast<std::array<int64_t, 5>>(fields);
    matrix = {nullptr, static_cast<gemmsmith_dtype>(dtype),
              columns == 1 ? GEMMSMITH_ROW_MAJOR : GEMMSMITH_COLUMN_MAJOR,
              columns == 1 ? rows : columns, batch};
  }
  matrix.data = pointer(nb::cast<Address>(fields[0]));
  return matrix;
}

// Of scales, with the same fields.
gemmsmith_array array_of(const nb::tuple& fields) {
  const auto [address, _, batch, rows, columns] = nb::cast<std::array<int64_t, 5>>(fields);
  return {pointer(address), GEMMSMITH_F32, rows ? rows : GEMMSMITH_REPEAT,
          columns ? columns : GEMMSMITH_REPEAT, batch};
}

class Layer {
 public:
  Layer(const std::array<int64_t, 5>& sizes, const std::vector<nb::tuple>& operands,
        const std::tuple<int, bool, float, float>& gate, std::string epilogue, int scale_block,
        int max_compute_units, bool batch_invariant)
      : epilogue_(std::move(epilogue)) {
    auto each = operands.begin();
    const auto next = [&] { return matrix_of(*each++); };
    const auto bias = [&] {
      const gemmsmith_matrix rows = next();
      return gemmsmith_vector{rows.data, rows.dtype, 1, rows.ld};
    };
    layer_.size = sizeof layer_;
    std::tie(layer_.tokens, layer_.top_k, layer_.experts, layer_.hidden, layer_.inner) =
        std::tuple_cat(sizes);
    for (gemmsmith_matrix* own : {&layer_.x, &layer_.up, &layer_.down}) *own = next();
    layer_.up_bias = bias();
    layer_.down_bias = bias();
    layer_.up_scales = array_of(*each++);
    layer_.down_scales = array_of(*each++);
    layer_.scale_block = scale_block;
    const gemmsmith_matrix ids = next(), weights = next();
    layer_.ids = ids.data;
    layer_.has_64_bit_ids = ids.dtype != GEMMSMITH_I32;
    layer_.weights = weights.data;
    layer_.weights_dtype = weights.dtype;
    layer_.gate = static_cast<gemmsmith_gate>(std::get<0>(gate));
    std::tie(std::ignore, layer_.interleaved, layer_.alpha, layer_.limit) = gate;
    layer_.epilogue = epilogue_.empty() ? nullptr : epilogue_.c_str();
    layer_.max_compute_units = max_compute_units;
    layer_.batch_invariant = batch_invariant;
    layer_.routing = static_cast<int32_t*>(next().data);
    layer_.preactivation = next().data;
    layer_.out = next();
    if (each == operands.end()) return;
    gradients_ = {layer_.out, next(), next(), next(), static_cast<float*>(next().data),
                  next().data};
  }
  Layer(const Layer&) = delete;

  size_t workspace_size(const Device& device) const {
    size_t bytes = 0;
    check(gemmsmith_moe_workspace_size(device.handle, &layer_, gradients(), &bytes));
    return bytes;
  }
  std::vector<const char*> kernels(const Device& device) const {
    std::vector<const char*> names(16);
    size_t count = names.size();
    check(gemmsmith_moe_kernels(device.handle, &layer_, gradients(), names.data(), &count));
    names.resize(count);
    return names;
  }
  void run(const Device& device, Address workspace, size_t bytes, Address stream) const {
    check(gemmsmith_moe(device.handle, &layer_, gradients(), pointer(workspace), bytes,
                        pointer(stream)));
  }

 private:
  const gemmsmith_gradients* gradients() const { return gradients_ ? &*gradients_ : nullptr; }

  std::string epilogue_;
  gemmsmith_layer layer_{};
  std::optional<gemmsmith_gradients> gradients_;
};

}  // namespace

void bind_experts(nb::module_& module) {
  nb::class_<Layer>(module, "Layer")
      .def(nb::init<const std::array<int64_t, 5>&, const std::vector<nb::tuple>&,
                    const std::tuple<int, bool, float, float>&, std::string, int, int, bool>())
      .def("workspace_size", &Layer::workspace_size)
      .def("kernels", &Layer::kernels)
      .def("run", &Layer::run, nb::call_guard<nb::gil_scoped_release>());
}

}  // namespace gemmsmith::python
