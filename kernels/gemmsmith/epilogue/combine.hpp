// Split-K and stream-K within one launch. Each block leaves its share of a tile in the workspace,
// and the last to arrive adds them all, in the order of K. No block waits for another.
#pragma once

#include "gemmsmith/scheduler.hpp"

namespace gemmsmith {

// A party is the `Threads` that arrive together, and has a part of every tile. Loads may hold
// `Registers` of each lane.
template <int Parties, int Threads, int Registers>
class Combiner {
  static constexpr u64 kCountMask = kMaxShares - 1;

 public:
  GS_DEVICE Combiner(const Sharing& sharing, const Share& share, int party, int thread)
      : sharing_(sharing), share_(share), party_(party), thread_(thread) {}

  // A counter without this launch's tag is whatever the workspace held, and so becomes 0. This
  // comes before the main loop, which hides its latency.
  GS_DEVICE void start() const {
    if (thread_ == 0) {
      const u64 found = atomic_load(counter());
      if ((found & ~kCountMask) != sharing_.tag)
        atomic_compare_swap(counter(), found, sharing_.tag);
    }
    wave_sync();
  }

  // Returns whether this party has the whole sums, and must finish them. `is_used(i, j)` says which
  // fragments reach the output. `by_leader(f)` synchronises the party, calls `f` in its first wave,
  // and gives the result to all.
  template <class Fragment, int Rows, int Columns, class IsUsed, class ByLeader>
  GS_DEVICE bool combine(Fragment (&acc)[Rows][Columns], const IsUsed& is_used,
                         const ByLeader& by_leader) const {
    constexpr int kRuns = sizeof(Fragment) / kChunkBytes;
    constexpr int kCount = Rows * Columns * kRuns;
    constexpr i64 kSlotBytes = i64{Parties} * Threads * kCount * kChunkBytes;
    constexpr int kValues = kChunkBytes / sizeof(acc[0][0][0]);
    using Run = Vec<decltype(+acc[0][0][0]), kValues>;
    char* slot = sharing_.slots + share_.first_slot * kSlotBytes +
                 (party_ * kCount * Threads + thread_) * kChunkBytes;
    GS_UNROLL
    for (int n = 0; n < kCount; ++n) {
      const Fragment& fragment = acc[n / kRuns / Columns][n / kRuns % Columns];
      Run run;
      GS_UNROLL
      for (int i = 0; i < kValues; ++i) run[i] = fragment[n % kRuns * kValues + i];
      if (is_used(n / kRuns / Columns, n / kRuns % Columns)) {
        global_store(slot + share_.own * kSlotBytes + n * Threads * kChunkBytes, run);
      }
    }
    if (!by_leader([&] { return arrive(); })) return false;

    // Small tiles load several shares at once, and large ones a part of one.
    constexpr int kShares = clamp(Registers / (4 * kCount), 1, 4);
    constexpr int kFragments = clamp(Registers / (4 * kRuns), 1, Rows * Columns);
    GS_UNROLL
    for (int first = 0; first < Rows * Columns; first += kFragments) {
      Fragment sums[kFragments] = {};
      const char* source = slot + first * kRuns * Threads * kChunkBytes;
      GS_ROLLED
      for (int left = share_.count; left > 0; left -= kShares, source += kShares * kSlotBytes) {
        Run runs[kShares][kFragments * kRuns];
        assign(runs, [&](int share, int n) {
          const int index = first + n / kRuns;
          if (index >= Rows * Columns || (share > 0 && share >= left) ||
              !is_used(index / Columns, index % Columns))
            return Run{};
          return global_load<Run>(source + share * kSlotBytes + n * Threads * kChunkBytes);
        });
        GS_UNROLL
        for (int share = 0; share < kShares; ++share) {
          GS_UNROLL
          for (int n = 0; n < kFragments * kRuns * kValues; ++n)
            sums[n / kValues / kRuns][n % (kValues * kRuns)] +=
                runs[share][n / kValues][n % kValues];
        }
      }
      GS_UNROLL
      for (int index = first; index < min(first + kFragments, Rows * Columns); ++index) {
        acc[index / Columns][index % Columns] = sums[index - first];
        opt_barrier_acc(acc[index / Columns][index % Columns]);
      }
    }
    return true;
  }

 private:
  GS_DEVICE u64* counter() const { return sharing_.counters + share_.tile * Parties + party_; }

  GS_DEVICE bool arrive() const {
    release_fence();
    int earlier = 0;
    if (thread_ == 0) earlier = static_cast<int>(atomic_increment(counter()) & kCountMask);
    if (uniform(shuffle(earlier, 0)) != share_.count - 1) return false;
    acquire_fence();
    if (thread_ == 0) atomic_store(counter(), 0);  // a graph replays the launch with the same tag
    wave_sync();
    return true;
  }

  const Sharing& sharing_;
  Share share_;
  int party_, thread_;
};

}  // namespace gemmsmith
