// The C API. No exception escapes from this file.
#include <cstring>
#include <optional>
#include <utility>

#include "api/sized.hpp"
#include "api/weights.hpp"
#include "error.hpp"
#include "experts/layer.hpp"
#include "launch/execute.hpp"
#include "select/select.hpp"

namespace gemmsmith {
namespace {

thread_local std::string last_error;

template <class Body>
gemmsmith_status guarded(Body body) noexcept {
  try {
    body();
    return GEMMSMITH_OK;
  } catch (const Error& error) {
    last_error = error.what();
    return error.status;
  } catch (const std::exception& error) {
    last_error = error.what();
    return GEMMSMITH_FAILED;
  }
}

template <class T>
T& present(T* pointer, const char* name) {
  if (pointer == nullptr) fail(GEMMSMITH_INVALID_ARGUMENT, name, " is null");
  return *pointer;
}

void copy_text(const std::string& text, char* buffer, size_t capacity) {
  require(text.size() < capacity, "the buffer is too short for ", text);
  std::memcpy(&present(buffer, "the buffer"), text.c_str(), text.size() + 1);
}

// A checked call and its best plan, which is empty if the call has nothing to write.
struct Planned {
  Planned(const gemmsmith_call& given, const gemmsmith_device& device)
      : call(given, device.library, device.compute_units),
        plan(call.writes ? best_plan(device.library, call) : Plan{}),
        workspace_bytes(call.writes ? WorkspaceLayout(call, plan).bytes : 0) {}

  Call call;
  Plan plan;
  i64 workspace_bytes;
};

// A program asks for the workspace's size and then runs the same call, so a thread keeps its last.
const Planned& planned(gemmsmith_device* device, const gemmsmith_call* given) {
  struct Key {
    const Table* table;
    i64 compute_units;
    gemmsmith_call call;
    gemmsmith_problem problem;
  };
  thread_local struct {
    Key key;
    std::optional<Planned> value;
  } kept;
  auto& last = kept;
  const gemmsmith_device& owner = present(device, "device");
  Key key{&owner.library.table(), owner.compute_units, read_call(given), {}};
  // The key would lack the text of a name, and the other problems of a list.
  const bool is_whole = key.call.problems != nullptr && key.call.grouping != GEMMSMITH_LIST &&
                        key.call.kernel == nullptr && key.call.epilogue == nullptr;
  if (is_whole) key.problem = read_problem(key.call, 0);
  // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): padding can only cause a miss
  if (!is_whole || !last.value || std::memcmp(&key, &last.key, sizeof key) != 0) {
    last.key = key;
    last.value.emplace(key.call, owner);
  }
  return *last.value;
}

template <class Body>
gemmsmith_status on_device(gemmsmith_device* device, Body body) {
  return guarded([&] {
    Backend& backend = *present(device, "device").backend;
    const CurrentDevice current(backend);
    body(backend);
  });
}

// The transpose of a column-major matrix is a row-major one.
gemmsmith_matrix blas_matrix(char transpose, const void* data, gemmsmith_dtype dtype, int64_t ld,
                             int64_t stride) {
  require(std::string_view("NnTtCc").contains(transpose), "a transpose must be 'N' or 'T'");
  const bool plain = transpose == 'N' || transpose == 'n';
  return {const_cast<void*>(data), dtype, plain ? GEMMSMITH_COLUMN_MAJOR : GEMMSMITH_ROW_MAJOR, ld,
          stride};
}

gemmsmith_choice describe(const Library& library, const Call& call, const Plan& plan) {
  const Helpers helpers(library, call, plan);
  const auto name = [](const Kernel* kernel) { return kernel ? kernel->name : nullptr; };
  const auto extent = [&](Operand input) {
    return plan.kernel ? tile_extent(*plan.kernel, input, plan.width) : 0;
  };
  return {
      .kernel = name(plan.kernel ? plan.kernel : helpers.reducer),
      .last_wave_kernel = nullptr,
      .helpers = {name(helpers.uploader), name(helpers.packer),
                  name(plan.kernel && helpers.reducer ? helpers.reducer : helpers.fallback.kernel)},
      .split_k = plan.splits,
      .packs_a = plan.packs[kA],
      .packs_b = plan.packs[kB],
      .workspace_bytes = static_cast<size_t>(WorkspaceLayout(call, plan).bytes),
      .modelled_microseconds = plan.cycles / library.table().gigahertz / 1000,
      .width = plan.width,
      .stream_k = plan.stream_k,
      .tile = {extent(call.is_transposed ? kB : kA), extent(call.is_transposed ? kA : kB),
               plan.kernel ? plan.kernel->tile[2] : 0},
      .reserved = 0};
}

}  // namespace
}  // namespace gemmsmith

using namespace gemmsmith;

const char* gemmsmith_version() { return GEMMSMITH_VERSION; }

const char* gemmsmith_last_error() { return last_error.c_str(); }

gemmsmith_status gemmsmith_gpu_architecture(int ordinal, char* name, size_t capacity) {
  return guarded([&] { copy_text(open_gpu(ordinal)->architecture(), name, capacity); });
}

gemmsmith_status gemmsmith_gpu_description(int ordinal, char* text, size_t capacity) {
  return guarded([&] { copy_text(open_gpu(ordinal)->description(), text, capacity); });
}

gemmsmith_status gemmsmith_open_gpu(int ordinal, const char* folder, gemmsmith_device** device) {
  return guarded([&] {
    auto& result = present(device, "device");
    result = new gemmsmith_device(open_gpu(ordinal), false, folder);
  });
}

gemmsmith_status gemmsmith_open_simulator(const char* architecture, const char* folder,
                                          gemmsmith_device** device) {
  return guarded([&] {
    auto& result = present(device, "device");
    const std::string name = base_architecture(&present(architecture, "architecture"));
    result = new gemmsmith_device(open_simulator(name), true, folder);
  });
}

void gemmsmith_close(gemmsmith_device* device) { delete device; }

int gemmsmith_compute_units(const gemmsmith_device* device) {
  return device ? device->compute_units : 0;
}

gemmsmith_status gemmsmith_workspace_size(gemmsmith_device* device, const gemmsmith_call* call,
                                          size_t* bytes) {
  return guarded([&] {
    present(bytes, "bytes") = 0;
    *bytes = planned(device, call).workspace_bytes;
  });
}

gemmsmith_status gemmsmith_run(gemmsmith_device* device, const gemmsmith_call* call,
                               void* workspace, size_t workspace_bytes, void* stream) {
  return guarded([&] {
    require(workspace != nullptr || workspace_bytes == 0, "the workspace is null");
    const auto& [checked, plan, needed] = planned(device, call);
    if (!checked.writes) return;
    if (workspace_bytes > 0 || needed == 0 || checked.batch_invariant) {
      return execute(*device, checked, plan, {static_cast<char*>(workspace), workspace_bytes},
                     stream);
    }
    Call without = checked;
    without.has_workspace = false;
    execute(*device, without, best_plan(device->library, without), {}, stream);
  });
}

gemmsmith_status gemmsmith_gemm_ex(gemmsmith_device* device, char transpose_a, char transpose_b,
                                   int64_t m, int64_t n, int64_t k, double alpha, const void* a,
                                   gemmsmith_dtype a_type, int64_t lda, const void* b,
                                   gemmsmith_dtype b_type, int64_t ldb, double beta, void* c,
                                   gemmsmith_dtype c_type, int64_t ldc, void* stream) {
  return gemmsmith_gemm_strided_batched_ex(device, transpose_a, transpose_b, m, n, k, alpha, a,
                                           a_type, lda, 0, b, b_type, ldb, 0, beta, c, c_type, ldc,
                                           0, 1, nullptr, 0, stream);
}

gemmsmith_status gemmsmith_gemm_strided_batched_ex(
    gemmsmith_device* device, char transpose_a, char transpose_b, int64_t m, int64_t n, int64_t k,
    double alpha, const void* a, gemmsmith_dtype a_type, int64_t lda, int64_t stride_a,
    const void* b, gemmsmith_dtype b_type, int64_t ldb, int64_t stride_b, double beta, void* c,
    gemmsmith_dtype c_type, int64_t ldc, int64_t stride_c, int64_t count, void* workspace,
    size_t workspace_bytes, void* stream) {
  gemmsmith_problem problem{};
  gemmsmith_call call = gemmsmith_default_call(&problem);
  call.count = count;
  call.alpha = alpha;
  call.beta = beta;
  const gemmsmith_status status = guarded([&] {
    problem.m = m;
    problem.n = n;
    problem.k = k;
    problem.a = blas_matrix(transpose_a, a, a_type, lda, stride_a);
    problem.b = blas_matrix(transpose_b, b, b_type, ldb, stride_b);
    problem.c = problem.d = blas_matrix('N', c, c_type, ldc, stride_c);
    if (std::cmp_less(workspace_bytes, planned(device, &call).workspace_bytes)) workspace_bytes = 0;
  });
  if (status != GEMMSMITH_OK) return status;
  return gemmsmith_run(device, &call, workspace, workspace_bytes, stream);
}

gemmsmith_status gemmsmith_explain(gemmsmith_device* device, const gemmsmith_call* call,
                                   gemmsmith_choice* choices, size_t* count) {
  return guarded([&] {
    const size_t capacity = std::exchange(present(count, "count"), 0);
    require(choices != nullptr || capacity == 0, "choices is null");
    const Call& checked = planned(device, call).call;
    if (!checked.writes) return;
    for (const Plan& plan : ranked_plans(device->library, checked)) {
      if (*count == capacity) break;
      write_choice(*call, choices, (*count)++, describe(device->library, checked, plan));
    }
  });
}

gemmsmith_status gemmsmith_prepared_matrix(gemmsmith_format format, int64_t count, int64_t n,
                                           int64_t k, int64_t group, gemmsmith_matrix* b,
                                           size_t* bytes) {
  return guarded([&] {
    present(b, "b") = prepared_matrix(format, count, n, k, group);
    present(bytes, "bytes") = count * layout_of(*b).bytes();
  });
}

gemmsmith_status gemmsmith_prepare(gemmsmith_device* device, const gemmsmith_weights* weights,
                                   const gemmsmith_matrix* b, void* stream) {
  return on_device(device, [&](Backend& /*backend*/) {
    arrange(*device, present(weights, "weights"), present(b, "b"), false, stream);
  });
}

gemmsmith_status gemmsmith_restore(gemmsmith_device* device, const gemmsmith_weights* weights,
                                   const gemmsmith_matrix* b, void* stream) {
  return on_device(device, [&](Backend& /*backend*/) {
    arrange(*device, present(weights, "weights"), present(b, "b"), true, stream);
  });
}

gemmsmith_status gemmsmith_moe_workspace_size(gemmsmith_device* device,
                                              const gemmsmith_layer* layer,
                                              const gemmsmith_gradients* gradients, size_t* bytes) {
  return guarded([&] {
    const ExpertLayer planned(present(device, "device"), read_layer(layer), gradients, nullptr);
    present(bytes, "bytes") = planned.workspace_bytes();
  });
}

gemmsmith_status gemmsmith_moe(gemmsmith_device* device, const gemmsmith_layer* layer,
                               const gemmsmith_gradients* gradients, void* workspace,
                               size_t workspace_bytes, void* stream) {
  return on_device(device, [&](Backend& /*backend*/) {
    require(workspace != nullptr, "the workspace is null");
    const ExpertLayer planned(*device, read_layer(layer), gradients, workspace);
    require(std::cmp_greater_equal(workspace_bytes, planned.workspace_bytes()),
            "the workspace has ", workspace_bytes, " bytes, but this layer needs ",
            planned.workspace_bytes());
    planned.run(stream);
  });
}

gemmsmith_status gemmsmith_moe_kernels(gemmsmith_device* device, const gemmsmith_layer* layer,
                                       const gemmsmith_gradients* gradients, const char** names,
                                       size_t* count) {
  return guarded([&] {
    const size_t capacity = std::exchange(present(count, "count"), 0);
    require(names != nullptr || capacity == 0, "names is null");
    const ExpertLayer planned(present(device, "device"), read_layer(layer), gradients, nullptr);
    for (const auto& [call, plan] : planned.products()) {
      const Helpers helpers(device->library, call, plan);
      for (const Kernel* kernel : {plan.kernel, helpers.packer, helpers.reducer}) {
        if (kernel != nullptr && *count < capacity) names[(*count)++] = kernel->name;
      }
    }
  });
}

gemmsmith_status gemmsmith_allocate(gemmsmith_device* device, size_t bytes, void** memory) {
  return on_device(device, [&](Backend& backend) {
    auto& result = present(memory, "memory");
    result = backend.allocate(bytes);
  });
}

gemmsmith_status gemmsmith_free(gemmsmith_device* device, void* memory) {
  return on_device(device, [&](Backend& backend) { backend.free(memory); });
}

gemmsmith_status gemmsmith_copy(gemmsmith_device* device, void* target, const void* source,
                                size_t bytes) {
  return on_device(device, [&](Backend& backend) {
    require(bytes == 0 || (target != nullptr && source != nullptr),
            "a pointer of the copy is null");
    if (bytes > 0) backend.copy(target, source, bytes);
  });
}

gemmsmith_status gemmsmith_synchronize(gemmsmith_device* device) {
  return on_device(device, [](Backend& backend) { backend.synchronize(); });
}
