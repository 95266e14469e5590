// gemmsmith_moe as Python sees it; calls/experts.py lists the operands.
#include <nanobind/stl/array.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "tensors.hpp"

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
  const gemmsmith_layer& fields() const { return layer_; }

 private:
  const gemmsmith_gradients* gradients() const { return gradients_ ? &*gradients_ : nullptr; }

  std::string epilogue_;
  gemmsmith_layer layer_{};
  std::optional<gemmsmith_gradients> gradients_;
};

// Runs a forward pass on tensors without Python, once that has checked one which differs only in
// its addresses and its number of tokens. `given` has the operands of experts.py, then any
// settings.
class LayerReplays {
 public:
  explicit LayerReplays(Torch torch) : torch_(std::move(torch)) {}

  void remember(const nb::tuple& given, const Device* device, const Layer* layer,
                nb::object allocate, nb::object dtype, nb::object kept) {
    Arguments arguments;
    read(arguments, given);
    forms_.remember(arguments,
                    {device, layer, std::move(allocate), std::move(dtype), std::move(kept)});
  }

  // Returns the result, or None if Python must look at the call.
  nb::object run(const nb::tuple& given, int flags) const {
    if (torch_.is_watched(flags)) return nb::none();
    Arguments arguments;
    read(arguments, given);
    const auto form = forms_.find(arguments);
    if (!form || torch_.is_recorded(arguments, flags)) return nb::none();

    const Tensor& x = arguments.tensors[0];
    Tensor result;
    nb::object out = torch_.allocate(form->allocate, x.sizes(), form->dtype, result);
    if (result.device.device_id != x.device.device_id) return nb::none();
    gemmsmith_layer layer = form->layer->fields();
    layer.tokens = x.shape[0];
    layer.out.data = result.address();
    std::tie(layer.x.data, layer.up.data, layer.down.data, layer.up_bias.data, layer.down_bias.data,
             layer.up_scales.data, layer.down_scales.data, layer.ids, layer.weights) =
        std::tuple_cat(arguments.addresses);
    gemmsmith_device* const handle = form->device->handle;
    const auto measure = [&](size_t* bytes) {
      return gemmsmith_moe_workspace_size(handle, &layer, nullptr, bytes);
    };
    const auto run = [&](auto... rest) { return gemmsmith_moe(handle, &layer, nullptr, rest...); };
    return torch_.launch(form->allocate, x.device, measure, run) ? out : nb::none();
  }

 private:
  struct Arguments : Keyed {
    std::array<void*, 9> addresses{};
  };
  struct Form {
    const Device* device;
    const Layer* layer;
    nb::object allocate, dtype;
    nb::object kept;  // the device, the layer, and the objects that the key names by their address
  };

  void read(Arguments& arguments, const nb::tuple& given) const {
    constexpr size_t kIds = 7;  // these and the routing weights have a row for each token, like x
    for (size_t index = 0; index < given.size() && arguments.is_plain; ++index) {
      const nb::handle value = PyTuple_GET_ITEM(given.ptr(), index);
      torch_.add(arguments, value);
      if (!torch_.is_tensor(value) || !arguments.is_plain) continue;
      const Tensor& tensor = arguments.tensors[arguments.count - 1];
      arguments.is_plain = index < arguments.addresses.size() && tensor.ndim > 0;
      if (!arguments.is_plain) return;
      arguments.addresses[index] = tensor.address();
      const int64_t rows = tensor.shape[0];
      const bool has_tokens =
          (index == 0 || index >= kIds) && rows == arguments.tensors[0].shape[0];
      arguments.add(tensor.ndim);
      arguments.add(has_tokens && rows > 1 ? -1 : rows);
      arguments.add(tensor.shape + 1, (tensor.ndim - 1) * sizeof(int64_t));
      arguments.add(tensor.strides, tensor.ndim * sizeof(int64_t));
    }
  }

  Torch torch_;
  Forms<Form> forms_;
};

}  // namespace

void bind_experts(nb::module_& module) {
  nb::class_<Layer>(module, "Layer")
      .def(nb::init<const std::array<int64_t, 5>&, const std::vector<nb::tuple>&,
                    const std::tuple<int, bool, float, float>&, std::string, int, int, bool>())
      .def("workspace_size", &Layer::workspace_size)
      .def("kernels", &Layer::kernels)
      .def("run", &Layer::run, nb::call_guard<nb::gil_scoped_release>());
  nb::class_<LayerReplays>(module, "LayerReplays")
      .def(nb::init<Torch>())
      .def("remember", &LayerReplays::remember)
      .def("run", &LayerReplays::run);
}

}  // namespace gemmsmith::python
