// The CUDA driver. Work goes to the device's primary context, which the CUDA runtime also uses.
#include <bit>

#include "backends/cuda_driver.hpp"
#include "backends/gpu.hpp"
#include "recent.hpp"

namespace gemmsmith {
namespace {

class CudaBackend final : public GpuBackend {
 public:
  CudaBackend(const VendorLibrary& driver, int ordinal)
      : GpuBackend(driver, {{"cuModuleLoadData"},
                            {"cuModuleUnload"},
                            {"cuModuleGetFunction"},
                            {"cuOccupancyMaxActiveBlocksPerMultiprocessor"},
                            {"cuMemsetD8Async"},
                            {"cuMemAlloc_v2"},
                            {"cuMemFree_v2"},
                            {"cuCtxSynchronize"}}),
        error_string_(driver, {"cuGetErrorString"}),
        get_context_(driver, {"cuCtxGetCurrent"}),
        set_context_(driver, {"cuCtxSetCurrent"}),
        set_attribute_(driver, {"cuFuncSetAttribute"}),
        launch_(driver, {"cuLaunchKernelEx"}),
        encode_(driver, {"cuTensorMapEncodeTiled"}),
        copy_(driver, {"cuMemcpy"}) {
    if (VendorFunction<int(u32)>(driver, {"cuInit"}).call(0) != 0 ||
        VendorFunction<int(int*, int)>(driver, {"cuDeviceGet"}).call(&device_, ordinal) != 0) {
      fail(GEMMSMITH_NO_DEVICE, "CUDA has no device ", ordinal,
           "; check nvidia-smi and CUDA_VISIBLE_DEVICES");
    }
    const auto attribute = [&](int which) {
      int value = 0;
      invoke(VendorFunction<int(int*, int, int)>(driver, {"cuDeviceGetAttribute"}), &value, which,
             device_);
      return value;
    };
    architecture_ = "sm_" + std::to_string(attribute(cuda::kCapabilityMajor)) +
                    std::to_string(attribute(cuda::kCapabilityMinor));
    compute_units_ = attribute(cuda::kMultiprocessorCount);
    // Never released: memory from `allocate` must outlive this object.
    invoke(VendorFunction<int(void**, int)>(driver, {"cuDevicePrimaryCtxRetain"}), &context_,
           device_);
  }
  ~CudaBackend() override { unload_all(); }

  std::intptr_t enter() override {
    void* previous = nullptr;
    invoke(get_context_, &previous);
    if (previous != context_) invoke(set_context_, context_);
    return std::bit_cast<std::intptr_t>(previous);
  }
  void leave(std::intptr_t previous) noexcept override {
    if (std::bit_cast<void*>(previous) != context_)
      set_context_.call(std::bit_cast<void*>(previous));
  }

  void launch(const Submission& submission, const Kernel& kernel, u32 blocks,
              const void* arguments) override {
    const u32 cluster = kernel.cluster[0] * kernel.cluster[1];
    const cuda::LaunchAttribute attributes[] = {
        {cuda::kProgrammaticSerialization, {submission.starts_early}},
        {cuda::kClusterDimension, {cluster, 1, 1}}};
    const cuda::LaunchConfig config{.grid = {blocks, 1, 1},
                                    .block = {static_cast<u32>(kernel.threads), 1, 1},
                                    .shared_bytes = static_cast<u32>(kernel.lds_bytes),
                                    .stream = submission.stream,
                                    .attributes = attributes,
                                    .attribute_count = cluster > 1 ? 2U : 1U};
    invoke(launch_, &config, loaded(kernel).function, &arguments, nullptr);
  }

  TensorMap tensor_map(const TensorShape& shape) override {
    const auto& [base, element_bytes, extents, strides, box, swizzles, rounds] = shape;
    const auto words = [](auto... values) { return std::array{static_cast<u64>(values)...}; };
    const auto key =
        words(std::bit_cast<u64>(context_), std::bit_cast<u64>(base), element_bytes, extents[0],
              extents[1], extents[2], strides[0], strides[1], box[0], box[1], swizzles, rounds);
    return recent(key, [&] { return encode(shape); });
  }

  void copy(void* target, const void* source, size_t bytes) override {
    invoke(copy_, target, source, bytes);
    synchronize();  // a copy from pageable memory may return before it has landed
  }

 private:
  TensorMap encode(const TensorShape& shape) const {
    const u32 size = shape.element_bytes;
    const u32 box[] = {shape.box[0], shape.box[1], 1};
    const u32 steps[] = {1, 1, 1};
    // Widening the L2's fetches slows rows that straddle cache lines, by up to a fifth.
    const bool has_whole_lines = (std::bit_cast<u64>(shape.base) | shape.strides[0]) % 128 == 0;
    TensorMap map;
    const int type = shape.rounds_to_tf32 ? cuda::kTf32 : cuda::kUnsigned[std::countr_zero(size)];
    invoke(encode_, &map, type, 3, shape.base, shape.extents, shape.strides, box, steps, 0,
           shape.swizzles ? cuda::kSwizzle32 + std::countr_zero(box[0] * size / 32) : 0,
           has_whole_lines ? cuda::kPromote256 : cuda::kPromoteNone, 0);
    return map;
  }

  std::string description() const override {
    char name[256] = "";
    int version = 0;
    invoke(VendorFunction<int(char*, int, int)>(library_, {"cuDeviceGetName"}), name, sizeof name,
           device_);
    invoke(VendorFunction<int(int*)>(library_, {"cuDriverGetVersion"}), &version);
    return name + (" (" + architecture_) + "), CUDA " + std::to_string(version / 1000) + "." +
           std::to_string(version % 1000 / 10) + ", " + library_.path();
  }

  std::string describe(int error) const override {
    const char* text = nullptr;
    error_string_.call(error, &text);
    return text ? text : "error " + std::to_string(error);
  }

  int prepare(void* function, const Kernel& kernel) override {
    invoke(set_attribute_, function, cuda::kMaxDynamicSharedBytes, kernel.lds_bytes);
    return occupancy(function, kernel, kernel.lds_bytes);
  }

  int device_ = 0;
  void* context_ = nullptr;
  VendorFunction<int(int, const char**)> error_string_;
  VendorFunction<int(void**)> get_context_;
  VendorFunction<int(void*)> set_context_;
  VendorFunction<int(void*, int, int)> set_attribute_;
  VendorFunction<int(const cuda::LaunchConfig*, void*, const void**, void**)> launch_;
  VendorFunction<int(TensorMap*, int, u32, void*, const u64*, const u64*, const u32*, const u32*,
                     int, int, int, int)>
      encode_;
  VendorFunction<int(void*, const void*, size_t)> copy_;
};

}  // namespace

std::unique_ptr<Backend> open_cuda(int ordinal, bool only_if_loaded) {
  const std::string names[] = {"libcuda.so.1"};
  const auto driver =
      only_if_loaded ? VendorLibrary::loaded("libcuda.so", "cuInit") : VendorLibrary::load(names);
  return driver ? std::make_unique<CudaBackend>(driver, ordinal) : nullptr;
}

}  // namespace gemmsmith
