// What the HIP runtime and the CUDA driver share: the same module API under two sets of names.
#pragma once

#include <atomic>
#include <shared_mutex>
#include <unordered_map>

#include "backends/backend.hpp"
#include "backends/vendor_library.hpp"

namespace gemmsmith {

class GpuBackend : public Backend {
 public:
  std::string architecture() const override { return architecture_; }
  int compute_units(const Table& /*table*/) const override { return compute_units_; }
  int blocks_per_cu(const Kernel& kernel) override { return loaded(kernel).blocks_per_cu; }
  void clear(const Submission& submission, std::span<char> memory) override;
  void* allocate(size_t bytes) override;
  void free(void* memory) override { invoke(free_, memory); }
  void synchronize() override { invoke(synchronize_); }

 protected:
  struct Symbols {
    Symbol<int(void**, const void*)> load;
    Symbol<int(void*)> unload;
    Symbol<int(void**, void*, const char*)> function;
    Symbol<int(int*, void*, int, size_t)> occupancy;
    Symbol<int(void*, unsigned char, size_t, void*)> memset;
    Symbol<int(void**, size_t)> allocate;
    Symbol<int(void*)> free;
    Symbol<int()> synchronize;
  };
  struct Loaded {
    void* module;
    void* function;
    int blocks_per_cu;
  };

  GpuBackend(const VendorLibrary& library, const Symbols& symbols);

  virtual std::string describe(int error) const = 0;
  // Readies a function for launch; returns how many of its blocks a compute unit holds.
  virtual int prepare(void* function, const Kernel& kernel) = 0;
  int occupancy(void* function, const Kernel& kernel, size_t dynamic_lds_bytes) const;

  template <class... Parameters>
  void invoke(const VendorFunction<int(Parameters...)>& function,
              std::type_identity_t<Parameters>... arguments) const {
    if (const int error = function.call(arguments...)) {
      fail(GEMMSMITH_FAILED, function.name, " failed: ", describe(error));
    }
  }

  // Code objects are loaded on their first use.
  const Loaded& loaded(const Kernel& kernel);
  void unload_all() noexcept;

  VendorLibrary library_;
  std::string architecture_;
  int compute_units_ = 0;

 private:
  using Modules = std::unordered_map<const Kernel*, Loaded>;
  const Modules::value_type& find_or_load(const Kernel& kernel);

  VendorFunction<int(void**, const void*)> load_;
  VendorFunction<int(void*)> unload_;
  VendorFunction<int(void**, void*, const char*)> function_;
  VendorFunction<int(int*, void*, int, size_t)> occupancy_;
  VendorFunction<int(void*, unsigned char, size_t, void*)> memset_;
  VendorFunction<int(void**, size_t)> allocate_;
  VendorFunction<int(void*)> free_;
  VendorFunction<int()> synchronize_;
  std::shared_mutex mutex_;
  Modules loaded_;
  std::atomic<const Modules::value_type*> latest_ = nullptr;  // a repeat look-up skips the lock
};

// Each returns null if the vendor's library is absent, and throws if it has no such device.
std::unique_ptr<Backend> open_hip(int ordinal, bool only_if_loaded);
std::unique_ptr<Backend> open_cuda(int ordinal, bool only_if_loaded);

}  // namespace gemmsmith
