#include "backends/gpu.hpp"

#include <mutex>

namespace gemmsmith {

VendorLibrary::VendorLibrary(std::initializer_list<const char*> names, bool only_if_loaded) {
  for (const char* name : names) {
    if (handle_ == nullptr) handle_ = dlopen(name, RTLD_NOW | (only_if_loaded ? RTLD_NOLOAD : 0));
  }
}

void* VendorLibrary::symbol(const char* name) const {
  void* found = dlsym(handle_, name);
  if (found == nullptr) fail(GEMMSMITH_NO_DEVICE, "the GPU runtime is too old: it has no ", name);
  return found;
}

GpuBackend::GpuBackend(const VendorLibrary& library, const Names& names)
    : load_(library, names.load),
      unload_(library, names.unload),
      function_(library, names.function),
      occupancy_(library, names.occupancy),
      memset_(library, names.memset),
      allocate_(library, names.allocate),
      free_(library, names.free),
      synchronize_(library, names.synchronize) {}

void GpuBackend::clear(const Submission& submission, std::span<char> memory) {
  invoke(memset_, memory.data(), 0, memory.size(), submission.stream);
}

void* GpuBackend::allocate(size_t bytes) {
  void* memory = nullptr;
  invoke(allocate_, &memory, std::max<size_t>(bytes, 1));
  return memory;
}

const GpuBackend::Loaded& GpuBackend::loaded(const Kernel& kernel) {
  const auto* latest = latest_.load(std::memory_order_acquire);
  if (latest == nullptr || latest->first != &kernel) {
    latest = &find_or_load(kernel);
    latest_.store(latest, std::memory_order_release);
  }
  return latest->second;
}

const GpuBackend::Modules::value_type& GpuBackend::find_or_load(const Kernel& kernel) {
  {
    const std::shared_lock reading(mutex_);
    if (const auto found = loaded_.find(&kernel); found != loaded_.end()) return *found;
  }
  const std::unique_lock writing(mutex_);
  if (const auto found = loaded_.find(&kernel); found != loaded_.end()) return *found;
  Loaded entry{};
  invoke(load_, &entry.module, kernel.code.image);
  invoke(function_, &entry.function, entry.module, kernel.name);
  const int lds_bytes = prepare(entry.function, kernel);
  invoke(occupancy_, &entry.blocks_per_cu, entry.function, kernel.threads, lds_bytes);
  entry.blocks_per_cu = std::max(entry.blocks_per_cu, 1);
  return *loaded_.emplace(&kernel, entry).first;
}

void GpuBackend::unload_all() noexcept {
  for (const auto& [kernel, entry] : loaded_) unload_.call(entry.module);
}

std::unique_ptr<Backend> open_gpu(int ordinal) {
  require(ordinal >= 0, "the device ordinal is negative");
  std::string causes;
  // A runtime that the program itself has loaded owns the pointers and streams that it will pass.
  for (const bool only_if_loaded : {true, false}) {
    for (const auto open : {open_hip, open_cuda}) {
      try {
        if (auto backend = open(ordinal, only_if_loaded)) return backend;
      } catch (const Error& error) {
        if (!only_if_loaded) causes += std::string(error.what()) + ". ";
      }
    }
  }
  if (causes.empty()) {
    causes =
        "no GPU runtime: neither libamdhip64.so nor libcuda.so.1 could be loaded. Install "
        "ROCm (apt install rocm-hip-runtime) or the NVIDIA driver. ";
  }
  fail(GEMMSMITH_NO_DEVICE, causes,
       "Without a GPU, use the simulator: gemmsmith profile --arch gfx942 -m 256 -n 256 -k 256");
}

}  // namespace gemmsmith
