// Vector clocks, which order the accesses of a cluster's waves.
#pragma once

#include <algorithm>
#include <array>

#include "gemmsmith/arguments.hpp"

namespace gemmsmith::simulator {

constexpr int kMaxWaves = 32;  // in a cluster

// Entry w is the latest time of wave w that is known to have happened before.
struct Clock : std::array<u32, kMaxWaves> {
  void join(const Clock& other) {
    for (int w = 0; w < kMaxWaves; ++w) (*this)[w] = std::max((*this)[w], other[w]);
  }
};

}  // namespace gemmsmith::simulator
