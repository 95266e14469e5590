// The HIP runtime.
#include <algorithm>
#include <cstdlib>

#include "backends/gpu.hpp"
#include "backends/hip_runtime.hpp"
#include "library/library.hpp"

namespace gemmsmith {
namespace {

constexpr int kMajor = 10'000'000;  // in a version number
constexpr int kMinor = 100'000;

class HipBackend final : public GpuBackend {
 public:
  HipBackend(const VendorLibrary& library, int ordinal)
      : GpuBackend(library, {hip::kModuleLoadData, hip::kModuleUnload, hip::kModuleGetFunction,
                             hip::kOccupancy, hip::kMemsetAsync, hip::kMalloc, hip::kFree,
                             hip::kDeviceSynchronize}),
        ordinal_(ordinal),
        error_string_(library, hip::kGetErrorString),
        get_device_(library, hip::kGetDevice),
        set_device_(library, hip::kSetDevice),
        launch_(library, hip::kModuleLaunchKernel),
        copy_(library, hip::kMemcpy) {
    int count = 0;
    if (VendorFunction(library, hip::kGetDeviceCount).call(&count) != 0) count = 0;
    if (ordinal >= count) {
      fail(GEMMSMITH_NO_DEVICE, "HIP has no device ", ordinal, " (it sees ", count,
           "); check rocminfo and HIP_VISIBLE_DEVICES. This HIP is ", library.path());
    }
    if (library.has(hip::kGetPropertiesR0600.name)) {
      read_names(hip::kGetPropertiesR0600);
    } else {
      read_names(hip::kGetPropertiesR0000);
    }
    compute_units_ = attribute(hip::kMultiprocessorCount);
  }
  ~HipBackend() override { unload_all(); }

  void attach(const Table& table) override { capacity_ = table.capacity; }

  int xcds(const Table& table) const override {
    if (table.xcds == 1) return 1;
    // An older HIP would keep the error of an unknown attribute for the program's next check.
    if (version() >= 7 * kMajor) return std::max(attribute(hip::kNumberOfXccs), 1);
    // An MI308X has at most 20 compute units on an XCD, where its siblings have 38.
    if (architecture_ == "gfx942" && compute_units_ % 38 != 0) {
      return std::min<int>(divide_up(compute_units_, 20), table.xcds);
    }
    return GpuBackend::xcds(table);
  }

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

  // Only memory that atomics will add to is cleared, so it is checked here: before gfx942 and
  // gfx12, a float atomic is silently dropped unless its memory is coarse-grained.
  void clear(const Submission& submission, std::span<char> memory) override {
    if (architecture_.starts_with("gfx90") || architecture_.starts_with("gfx11")) {
      hip::PointerAttributes pointer{};
      VendorFunction(library_, hip::kPointerGetAttributes).call(&pointer, memory.data());
      require(pointer.host_pointer == nullptr && pointer.is_managed == 0 &&
                  (pointer.allocation_flags & hip::kMallocFinegrained) == 0,
              "the workspace is host, managed or fine-grained memory, where ", architecture_,
              " cannot add atomically; take it from hipMalloc");
    }
    GpuBackend::clear(submission, memory);
  }

  TensorMap tensor_map(const TensorShape& /*shape*/) override {
    fail(GEMMSMITH_FAILED, "HIP has no tensor maps");
  }

  void copy(void* target, const void* source, size_t bytes) override {
    invoke(copy_, target, source, bytes, hip::kMemcpyDefault);
  }

 private:
  template <class Properties>
  void read_names(Symbol<int(Properties*, int)> symbol) {
    Properties properties{};
    invoke(VendorFunction(library_, symbol), &properties, ordinal_);
    product_ = std::string(properties.name) + " (" + properties.target + ")";
    architecture_ = base_architecture(properties.target);
  }

  int attribute(int which) const {
    int value = 0;
    invoke(VendorFunction(library_, hip::kDeviceGetAttribute), &value, which, ordinal_);
    return value;
  }

  int version() const {
    int number = 0;
    invoke(VendorFunction(library_, hip::kRuntimeGetVersion), &number);
    return number;
  }

  std::string description() const override {
    const int number = version();
    return product_ + ", HIP " + std::to_string(number / kMajor) + "." +
           std::to_string(number % kMajor / kMinor) + "." + std::to_string(number % kMinor) + ", " +
           library_.path();
  }

  std::string describe(int error) const override { return error_string_.call(error); }

  int prepare(void* function, const Kernel& kernel) override {
    if (capacity_.lds_bytes == capacity_.lds_bytes_per_block) {
      return occupancy(function, kernel, 0);  // LDS is static
    }
    // On a WGP, HIP before rocm-systems pull request 9571 computes occupancy from the LDS limit of
    // one block, which is only half of the WGP's LDS.
    constexpr int kSimds = 4;
    constexpr int kLdsGranule = 1024;
    const auto allocated = [&](int which, int granule) {
      int used = 0;
      invoke(VendorFunction(library_, hip::kFuncGetAttribute), &used, which, function);
      return round_up(std::max(used, 1), granule);
    };
    const i64 waves = std::min<i64>(
        capacity_.registers_per_simd / allocated(hip::kNumRegs, capacity_.register_granule),
        capacity_.waves_per_simd);
    return std::min(kSimds * waves / divide_up(kernel.threads, 32),
                    capacity_.lds_bytes / allocated(hip::kSharedSizeBytes, kLdsGranule));
  }

  int ordinal_;
  std::string product_;
  decltype(Table::capacity) capacity_{};
  VendorFunction<const char*(int)> error_string_;
  VendorFunction<int(int*)> get_device_;
  VendorFunction<int(int)> set_device_;
  VendorFunction<hip::Launch> launch_;
  VendorFunction<int(void*, const void*, size_t, int)> copy_;
};

// A relative ROCM_PATH would name the working directory. Of the rest the newest comes first, since
// a distribution's old HIP may be installed beside ROCm's.
std::vector<std::string> places_of_hip() {
  constexpr const char* kFiles[] = {"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5",
                                    "libamdhip64.so"};
  std::vector<std::string> places;
  if (const char* root = secure_getenv("ROCM_PATH"); root != nullptr && root[0] == '/') {
    for (const char* folder : {"/lib/", "/lib64/"}) {
      for (const char* file : kFiles) places.push_back(std::string(root) + folder + file);
    }
  }
  for (const char* file : kFiles) {
    for (const char* folder : {"", "/opt/rocm/lib/"}) places.push_back(std::string(folder) + file);
  }
  return places;
}

}  // namespace

std::unique_ptr<Backend> open_hip(int ordinal, bool only_if_loaded) {
  auto library = VendorLibrary::loaded("libamdhip64", hip::kGetDeviceCount.name);
  if (!library && !only_if_loaded) library = VendorLibrary::load(places_of_hip());
  return library ? std::make_unique<HipBackend>(library, ordinal) : nullptr;
}

}  // namespace gemmsmith
