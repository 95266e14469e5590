#include "library/library.hpp"

#include <dlfcn.h>
#include <elf.h>

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <set>

#include "api/call.hpp"
#include "error.hpp"

namespace gemmsmith {
namespace {

namespace fs = std::filesystem;

// The working directory is searched only when the caller names it.
std::vector<fs::path> folders_to_search(const char* folder) {
  if (folder != nullptr) return {fs::absolute(folder)};
  std::vector<fs::path> folders;
  const char* variable = std::getenv("GEMMSMITH_LIBRARY_PATH");
  std::istringstream list(variable ? variable : "");
  for (std::string entry; std::getline(list, entry, ':');) {
    if (entry.starts_with('/')) folders.emplace_back(entry);
  }
  Dl_info self{};
  char origin[PATH_MAX] = "";
  dladdr(reinterpret_cast<void*>(&base_architecture), &self);
  if (void* handle = dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD)) {
    if (dlinfo(handle, RTLD_DI_ORIGIN, origin) == 0) folders.emplace_back(origin);
    dlclose(handle);
  }
  return folders;
}

bool is_architecture_name(const std::string& name) {
  const auto is_allowed = [](unsigned char c) { return std::isalnum(c) || c == '_' || c == '-'; };
  return !name.empty() && std::ranges::all_of(name, is_allowed);
}

// With the folder's other architectures, since a build without them would drop their sources.
std::string with_neighbours(const std::string& architecture, const fs::path& folder) {
  constexpr std::string_view kPrefix = "libgemmsmith_";
  std::set<std::string> others;
  std::error_code unreadable;
  for (const auto& entry : fs::directory_iterator(folder, unreadable)) {
    const std::string stem = entry.path().stem();
    if (entry.path().extension() != ".so" || !stem.starts_with(kPrefix)) continue;
    others.insert(stem.substr(kPrefix.size(), stem.find("_simulator") - kPrefix.size()));
  }
  std::string list = architecture;
  for (const std::string& other : others) {
    if (other != architecture && is_architecture_name(other)) list += "," + other;
  }
  return list;
}

std::string command_for(const std::string& architectures, bool simulated,
                        const std::string& options, const fs::path& folder) {
  std::string command = "gemmsmith build --arch " + architectures;
  if (simulated) command += " --simulator";
  if (!options.empty()) command += " " + options;
  command += " --out '";
  for (const char c : folder.string()) command += c == '\'' ? "'\\''" : std::string(1, c);
  return command + "'";
}

// dlopen maps a truncated library and then dies of a bus error. Section headers come last.
bool is_whole(const fs::path& path) {
  Elf64_Ehdr header{};
  std::ifstream file(path, std::ios::binary);
  return file.read(reinterpret_cast<char*>(&header), sizeof header) &&
         fs::file_size(path) >= header.e_shoff + u64{header.e_shnum} * header.e_shentsize;
}

// Libraries stay loaded: the names in gemmsmith_choice point into them.
const Table* load(const fs::path& path, const std::string& architecture,
                  const std::string& command) {
  const auto refuse = [&](const std::string& cause) {
    fail(GEMMSMITH_NOT_BUILT, path.string(), " ", cause, "; build it again: ", command);
  };
  if (!is_whole(path)) refuse("is truncated");
  void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) refuse(std::string("cannot be loaded (") + dlerror() + ")");
  const auto get = reinterpret_cast<const void* (*)()>(dlsym(handle, "gemmsmith_table"));
  if (get == nullptr) refuse("is not a kernel library");
  const auto* table = static_cast<const Table*>(get());
  if (table->version != kTableVersion) refuse("is from another version of gemmsmith");
  if (table->architecture != architecture) refuse(std::string("is for ") + table->architecture);
  return table;
}

}  // namespace

std::string base_architecture(std::string_view full_name) {
  std::string name(full_name.substr(0, full_name.find(':')));
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
  require(is_architecture_name(name), "'", full_name, "' is not the name of an architecture");
  return name;
}

Library::Library(const std::string& architecture, bool simulated, const char* folder) {
  const std::string file = "libgemmsmith_" + architecture + (simulated ? "_simulator.so" : ".so");
  const auto folders = folders_to_search(folder);
  const auto found =
      std::ranges::find_if(folders, [&](const fs::path& each) { return fs::exists(each / file); });
  const fs::path home = found != folders.end() ? *found : folders.empty() ? "DIR" : folders.front();
  build_command_ = command_for(architecture, simulated, "", home);
  if (found == folders.end()) {
    fail(GEMMSMITH_NOT_BUILT, architecture, " was not built: there is no ", file, " in ",
         home.string(), ". Run: ", build_command_);
  }
  table_ = load(home / file, architecture, build_command_);
  build_command_ =
      command_for(with_neighbours(architecture, home), simulated, table_->options, home);
  for (const Kernel& kernel : std::span(table_->kernels, table_->kernel_count)) {
    const auto [a, b] = kernel.types;
    auto& shelf = gemms_[kernel.grouped][static_cast<int>(a)][static_cast<int>(b)];
    (kernel.role == Role::gemm ? shelf : helpers_).push_back(&kernel);
  }
}

const Kernel& Library::reducer(bool grouped, Type accumulator,
                               const CustomEpilogue* epilogue) const {
  return helper(Role::reduce, grouped, accumulator, epilogue);
}

const Kernel& Library::packer(Type input) const {
  Type first{};  // one packer serves all the types of a size
  while (size_of(first) != size_of(input)) first = static_cast<Type>(static_cast<int>(first) + 1);
  return helper(Role::pack, false, first);
}

const Kernel* Library::find(std::string_view name) const {
  const std::span all(table_->kernels, table_->kernel_count);
  const auto found = std::ranges::find(all, name, &Kernel::name);
  return found != all.end() && found->role == Role::gemm ? &*found : nullptr;
}

const Kernel& Library::helper(Role role) const {
  if (role == Role::arrange && !std::ranges::contains(helpers_, role, &Kernel::role)) {
    fail(GEMMSMITH_NOT_BUILT,
         "this library has no kernels for quantised weights. Run: ", build_command_,
         " --weights FORMAT");
  }
  return helper(role, false, Type::f32);
}

void Library::require_built(const Kernel& kernel) const {
  if (kernel.code.image != nullptr || kernel.code.entry != nullptr) return;
  fail(GEMMSMITH_NOT_BUILT, kernel.name, " was not built. Run: ", build_command_);
}

const CustomEpilogue* Library::find_epilogue(std::string_view name) const {
  for (const Kernel* kernel : helpers_) {
    const CustomEpilogue* found = kernel->epilogue;
    if (found != nullptr && (found->name == name || found->definition == name)) return found;
  }
  return nullptr;
}

const CustomEpilogue& Library::epilogue(std::string_view name) const {
  if (const CustomEpilogue* found = find_epilogue(name)) return *found;
  fail(GEMMSMITH_NOT_BUILT, "this library has no epilogue ", name, ". Run: ", build_command_,
       " --config FILE, with the file that defines it");
}

const Kernel& Library::helper(Role role, bool grouped, Type type,
                              const CustomEpilogue* epilogue) const {
  for (const Kernel* kernel : helpers_) {
    if (kernel->role == role && kernel->grouped == grouped && kernel->types[0] == type &&
        kernel->epilogue == epilogue) {
      return *kernel;
    }
  }
  fail(GEMMSMITH_NOT_BUILT, "this library was built without that operation. Run: ", build_command_);
}

}  // namespace gemmsmith
