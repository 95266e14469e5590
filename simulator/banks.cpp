// The banks and phases are written here from published measurements, apart from the architecture
// files that steer the planner's search, so that a mistake in either one shows as a conflict.
#include "simulator/banks.hpp"

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <map>
#include <set>
#include <string_view>

namespace gemmsmith::simulator {

std::unique_ptr<BankCounter> BankCounter::if_wanted(const Simulation& simulation) {
  const char* path = std::getenv("GEMMSMITH_BANK_REPORT");
  return path != nullptr ? std::make_unique<BankCounter>(simulation, path) : nullptr;
}

BankCounter::BankCounter(const Simulation& simulation, const char* path)
    : simulation_(simulation), path_(path), accesses_(simulation.table->wave_size) {}

int BankCounter::banks(const Access& access) const {
  const std::string_view name = simulation_.table->architecture;
  return name == "gfx1250" || (name == "gfx950" && !access.writes && access.bytes >= 8) ? 64 : 32;
}

// Consecutive lanes fill the banks once, except in the 16-byte reads of gfx9 and gfx11.
int BankCounter::phase(const Access& access, int lane) const {
  const std::string_view name = simulation_.table->architecture;
  if (access.bytes == 16 && !access.writes) {
    constexpr int kGfx950[] = {0, 1, 1, 0, 1, 0, 0, 1};  // for each four of 32 lanes
    constexpr int kEarlier[] = {0, 1, 2, 3, 1, 0, 3, 2};
    if (name == "gfx950") return lane / 32 * 2 + kGfx950[lane % 32 / 4];
    if (name.starts_with("gfx9") || name.starts_with("gfx11")) {
      return lane / 32 * 4 + kEarlier[lane % 32 / 4];
    }
  }
  return lane * static_cast<int>(access.bytes) / (4 * banks(access));
}

void BankCounter::count() {
  for (size_t n = 0;; ++n) {
    std::map<int, std::map<u32, std::set<u32>>> words;  // by phase, then bank
    for (int lane = 0; lane < std::ssize(accesses_); ++lane) {
      if (n >= accesses_[lane].size()) continue;
      const Access& access = accesses_[lane][n];
      // Accesses are aligned, so two collide in all of their words or in none.
      words[phase(access, lane)][access.address / 4 % banks(access)].insert(access.address);
    }
    if (words.empty()) break;
    for (const auto& [index, by_bank] : words) {
      size_t deepest = 0;
      for (const auto& [bank, addresses] : by_bank) deepest = std::max(deepest, addresses.size());
      conflicts_ += deepest - 1;
    }
  }
  for (auto& accesses : accesses_) accesses.clear();
}

void BankCounter::report() const {
  std::ofstream(path_, std::ios::app) << simulation_.kernel->name << ' ' << conflicts_ << '\n';
}

}  // namespace gemmsmith::simulator
