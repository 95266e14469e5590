#include "backends/gpu.hpp"

#include <mutex>

namespace gemmsmith {

GpuBackend::GpuBackend(const VendorLibrary& library, const Symbols& symbols)
    : library_(library),
      load_(library, symbols.load),
      unload_(library, symbols.unload),
      function_(library, symbols.function),
      occupancy_(library, symbols.occupancy),
      memset_(library, symbols.memset),
      allocate_(library, symbols.allocate),
      free_(library, symbols.free),
      synchronize_(library, symbols.synchronize) {}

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
  entry.blocks_per_cu = std::max(prepare(entry.function, kernel), 1);
  return *loaded_.emplace(&kernel, entry).first;
}

int GpuBackend::occupancy(void* function, const Kernel& kernel, size_t dynamic_lds_bytes) const {
  int blocks = 0;
  invoke(occupancy_, &blocks, function, kernel.threads, dynamic_lds_bytes);
  return blocks;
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
        "no GPU runtime: there is no libamdhip64.so in ROCM_PATH, on the library path or in "
        "/opt/rocm, and no libcuda.so.1. Install ROCm (apt install rocm-hip-runtime) or the NVIDIA "
        "driver. ";
  }
  fail(GEMMSMITH_NO_DEVICE, causes,
       "Without a GPU, use the simulator: gemmsmith profile --arch gfx942 -m 256 -n 256 -k 256");
}

}  // namespace gemmsmith
