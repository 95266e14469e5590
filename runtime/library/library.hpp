// Finds and loads the kernel library of one architecture.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "library/table.hpp"

namespace gemmsmith {

// "GFX942:sramecc+:xnack-" names gfx942. "gfx1250-strict" is a target of its own.
std::string base_architecture(std::string_view full_name);

class Library {
 public:
  Library(const std::string& architecture, bool simulated, const char* folder);

  const Table& table() const { return *table_; }
  std::span<const Kernel* const> gemms(bool grouped, Type a, Type b) const {
    return gemms_[grouped][static_cast<int>(a)][static_cast<int>(b)];
  }
  const Kernel& reducer(bool grouped, Type accumulator, const CustomEpilogue* epilogue) const;
  const Kernel& packer(Type input) const;
  // For the roles that have only one kernel.
  const Kernel& helper(Role role) const;
  // Throws for a kernel that the table only lists.
  void require_built(const Kernel& kernel) const;
  // Finds a custom epilogue by its name or by its whole definition. The second throws for none.
  const CustomEpilogue* find_epilogue(std::string_view name) const;
  const CustomEpilogue& epilogue(std::string_view name) const;

  // Null if there is no GEMM kernel of this name.
  const Kernel* find(std::string_view name) const;

  // The command that builds this library in full.
  const std::string& build_command() const { return build_command_; }

 private:
  const Kernel& helper(Role role, bool grouped, Type type,
                       const CustomEpilogue* epilogue = nullptr) const;

  static constexpr int kTypes = std::to_underlying(Type::count);
  const Table* table_;
  std::string build_command_;
  std::vector<const Kernel*> gemms_[2][kTypes][kTypes];
  std::vector<const Kernel*> helpers_;
};

}  // namespace gemmsmith
