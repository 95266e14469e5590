// The HIP runtime, declared here because ROCm's headers need not be installed.
#include "backends/gpu.hpp"
#include "library.hpp"

namespace gemmsmith {
namespace {

constexpr int kMultiprocessorCount = 63;  // hipDeviceAttribute_t
constexpr int kMemcpyDefault = 4;         // hipMemcpyKind

class HipBackend final : public GpuBackend {
 public:
  HipBackend(const VendorLibrary& hip, int ordinal)
      : GpuBackend(hip, {"hipModuleLoadData", "hipModuleUnload", "hipModuleGetFunction",
                         "hipModuleOccupancyMaxActiveBlocksPerMultiprocessor", "hipMemsetD8Async",
                         "hipMalloc", "hipFree", "hipDeviceSynchronize"}),
        ordinal_(ordinal),
        error_string_(reinterpret_cast<const char* (*)(int)>(hip.symbol("hipGetErrorString"))),
        get_device_(hip, "hipGetDevice"),
        set_device_(hip, "hipSetDevice"),
        launch_(hip, "hipModuleLaunchKernel"),
        copy_(hip, "hipMemcpy") {
    int count = 0;
    if (VendorFunction<int*>(hip, "hipGetDeviceCount").call(&count) != 0) count = 0;
    if (ordinal >= count) {
      fail(GEMMSMITH_NO_DEVICE, "HIP has no device ", ordinal, " (it sees ", count,
           "); check rocminfo and HIP_VISIBLE_DEVICES");
    }
    // From ROCm 6 the unsuffixed symbol still fills the older, shorter hipDeviceProp_t.
    const bool current = hip.has("hipGetDevicePropertiesR0600");
    alignas(8) char properties[4096] = {};
    invoke(VendorFunction<void*, int>(
               hip, current ? "hipGetDevicePropertiesR0600" : "hipGetDeviceProperties"),
           properties, ordinal);
    architecture_ = base_architecture(properties + (current ? 1160 : 396));  // gcnArchName
    invoke(VendorFunction<int*, int, int>(hip, "hipDeviceGetAttribute"), &compute_units_,
           kMultiprocessorCount, ordinal);
  }
  ~HipBackend() override { unload_all(); }

  std::intptr_t enter() override {
    int previous = 0;
    invoke(get_device_, &previous);
    if (previous != ordinal_) invoke(set_device_, ordinal_);
    return previous;
  }
  void leave(std::intptr_t previous) noexcept override {
    if (previous != ordinal_) set_device_.call(static_cast<int>(previous));
  }

  void launch(const Submission& submission, const Kernel& kernel, u32 blocks,
              const void* arguments) override {
    invoke(launch_, loaded(kernel).function, blocks, 1, 1, kernel.threads, 1, 1, 0,
           submission.stream, &arguments, nullptr);
  }

  TensorMap tensor_map(const TensorShape& /*shape*/) override {
    fail(GEMMSMITH_FAILED, "HIP has no tensor maps");
  }

  void copy(void* target, const void* source, size_t bytes) override {
    invoke(copy_, target, source, bytes, kMemcpyDefault);
  }

 private:
  std::string describe(int error) const override { return error_string_(error); }
  int prepare(void* /*function*/, const Kernel& /*kernel*/) override { return 0; }  // LDS is static

  int ordinal_;
  const char* (*error_string_)(int);
  VendorFunction<int*> get_device_;
  VendorFunction<int> set_device_;
  VendorFunction<void*, u32, u32, u32, u32, u32, u32, u32, void*, const void**, void**> launch_;
  VendorFunction<void*, const void*, size_t, int> copy_;
};

}  // namespace

std::unique_ptr<Backend> open_hip(int ordinal, bool only_if_loaded) {
  const VendorLibrary hip({"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5",
                           "libamdhip64.so", "/opt/rocm/lib/libamdhip64.so"},
                          only_if_loaded);
  return hip ? std::make_unique<HipBackend>(hip, ordinal) : nullptr;
}

}  // namespace gemmsmith
