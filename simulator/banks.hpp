// Counts LDS bank conflicts, when GEMMSMITH_BANK_REPORT names a file. Each launch then appends a
// line: the kernel's name, and the cycles that conflicts cost.
#pragma once

#include <memory>
#include <vector>

#include "library/table.hpp"

namespace gemmsmith::simulator {

class BankCounter {
 public:
  // Null unless a report is wanted.
  static std::unique_ptr<BankCounter> if_wanted(const Simulation& simulation);
  BankCounter(const Simulation& simulation, const char* path);

  void record(int lane, u32 address, u32 bytes, bool writes) {
    accesses_[lane].push_back({address, bytes, writes});
  }
  // Called when a wave's lanes converge. Their n-th accesses since the last time count as one
  // instruction.
  void count();
  void report() const;

 private:
  struct Access {
    u32 address, bytes;
    bool writes;
  };
  int banks(const Access& access) const;
  int phase(const Access& access, int lane) const;

  const Simulation& simulation_;
  const char* path_;
  std::vector<std::vector<Access>> accesses_;  // by lane
  u64 conflicts_ = 0;
};

}  // namespace gemmsmith::simulator
