// What the HIP runtime and the CUDA driver share: the same module API under two sets of names.
#pragma once

#include <dlfcn.h>

#include <atomic>
#include <initializer_list>
#include <shared_mutex>
#include <unordered_map>

#include "backend.hpp"
#include "error.hpp"

namespace gemmsmith {

// A vendor's library, opened at run time so that gemmsmith loads where there is none.
class VendorLibrary {
 public:
  // Prefers a copy that the process already has: PyTorch ships its own.
  VendorLibrary(std::initializer_list<const char*> names, bool only_if_loaded);

  explicit operator bool() const { return handle_ != nullptr; }
  bool has(const char* name) const { return dlsym(handle_, name) != nullptr; }
  void* symbol(const char* name) const;

 private:
  void* handle_ = nullptr;
};

template <class... Parameters>
struct VendorFunction {
  VendorFunction(const VendorLibrary& library, const char* symbol)
      : name(symbol), call(reinterpret_cast<int (*)(Parameters...)>(library.symbol(symbol))) {}
  const char* name;
  int (*call)(Parameters...);
};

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
  struct Names {
    const char *load, *unload, *function, *occupancy, *memset, *allocate, *free, *synchronize;
  };
  struct Loaded {
    void* module;
    void* function;
    int blocks_per_cu;
  };

  GpuBackend(const VendorLibrary& library, const Names& names);

  virtual std::string describe(int error) const = 0;
  // Readies a function for launch; returns the LDS that a launch must ask for.
  virtual int prepare(void* function, const Kernel& kernel) = 0;

  template <class... Parameters>
  void invoke(const VendorFunction<Parameters...>& function,
              std::type_identity_t<Parameters>... arguments) const {
    if (const int error = function.call(arguments...)) {
      fail(GEMMSMITH_FAILED, function.name, " failed: ", describe(error));
    }
  }

  // Code objects are loaded on their first use.
  const Loaded& loaded(const Kernel& kernel);
  void unload_all() noexcept;

  std::string architecture_;
  int compute_units_ = 0;

 private:
  using Modules = std::unordered_map<const Kernel*, Loaded>;
  const Modules::value_type& find_or_load(const Kernel& kernel);

  VendorFunction<void**, const void*> load_;
  VendorFunction<void*> unload_;
  VendorFunction<void**, void*, const char*> function_;
  VendorFunction<int*, void*, int, size_t> occupancy_;
  VendorFunction<void*, unsigned char, size_t, void*> memset_;
  VendorFunction<void**, size_t> allocate_;
  VendorFunction<void*> free_;
  VendorFunction<> synchronize_;
  std::shared_mutex mutex_;
  Modules loaded_;
  std::atomic<const Modules::value_type*> latest_ = nullptr;  // a call asks twice; spares the lock
};

// Each returns null if the vendor's library is absent, and throws if it has no such device.
std::unique_ptr<Backend> open_hip(int ordinal, bool only_if_loaded);
std::unique_ptr<Backend> open_cuda(int ordinal, bool only_if_loaded);

}  // namespace gemmsmith
