// A vendor's library, opened at run time so that gemmsmith loads where there is none.
#pragma once

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "error.hpp"

namespace gemmsmith {

// The name and the type of a function in a vendor's library.
template <class Signature>
struct Symbol {
  const char* name;
};

class VendorLibrary {
 public:
  // Finds a copy that the process has already loaded, of any version and from any folder. If there
  // are several, it takes the one that `symbol` binds to, since PyTorch makes its own copy global.
  static VendorLibrary loaded(std::string_view stem, const char* symbol) {
    std::vector<std::string> paths;
    if (Dl_info global{}; dladdr(dlsym(RTLD_DEFAULT, symbol), &global) != 0) {
      paths.emplace_back(global.dli_fname);
    }
    dl_iterate_phdr(
        [](dl_phdr_info* object, size_t, void* list) {
          static_cast<std::vector<std::string>*>(list)->emplace_back(object->dlpi_name);
          return 0;
        },
        &paths);
    for (const std::string& path : paths) {
      if (std::filesystem::path(path).filename().string().starts_with(stem)) {
        return VendorLibrary(dlopen(path.c_str(), RTLD_NOW | RTLD_NOLOAD));
      }
    }
    return VendorLibrary(nullptr);
  }

  // Loads the first of `names` that it can. Throws if a file exists but none loads.
  static VendorLibrary load(std::span<const std::string> names) {
    std::string cause;
    for (const std::string& name : names) {
      if (void* handle = dlopen(name.c_str(), RTLD_NOW)) return VendorLibrary(handle);
      if (cause.empty() && name.starts_with('/') && access(name.c_str(), F_OK) == 0) {
        cause = name + " cannot be loaded (" + dlerror() + ")";
      }
    }
    if (!cause.empty()) fail(GEMMSMITH_NO_DEVICE, cause);
    return VendorLibrary(nullptr);
  }

  explicit operator bool() const { return handle_ != nullptr; }
  bool has(const char* name) const { return dlsym(handle_, name) != nullptr; }

  void* symbol(const char* name) const {
    void* found = dlsym(handle_, name);
    if (found == nullptr) fail(GEMMSMITH_NO_DEVICE, path(), " is too old: it has no ", name);
    return found;
  }

  std::string path() const {
    link_map* map = nullptr;
    dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&map));
    return map->l_name;
  }

 private:
  explicit VendorLibrary(void* handle) : handle_(handle) {}

  void* handle_;
};

template <class Signature>
struct VendorFunction {
  VendorFunction(const VendorLibrary& library, Symbol<Signature> symbol)
      : name(symbol.name), call(reinterpret_cast<Signature*>(library.symbol(name))) {}
  const char* name;
  Signature* call;
};

}  // namespace gemmsmith
