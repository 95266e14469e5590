// Sorts the assignments by expert, keeping their order. A block takes an expert, and counts all the
// ids itself: they are few and in the L2, and so no block waits for another.
#pragma once

#include "gemmsmith/experts/mix.hpp"

namespace gemmsmith {

template <int Threads>
class Router {
  static constexpr int kWaves = Threads / kWaveSize, kInFlight = 8;
  static constexpr int kTokens = 8 * kWaves;  // in LDS, after each wave's counts

 public:
  static constexpr int kLdsBytes = kTokens + 4 * RouteArguments::kMaxGathered;

  GS_DEVICE Router(const RouteArguments& arguments, u32 lds)
      : given_(arguments), routing_(arguments.mix.routing), lds_(lds) {
    const int share = static_cast<int>(ceil_div(routing_.count, Threads)) * kWaveSize;
    begin_ = min(wave_id() * share, routing_.count);
    end_ = min(begin_ + share, routing_.count);
  }

  // The expert after the last has the skipped assignments.
  GS_DEVICE void run(int expert) const {
    Vec<int, 2> counts{};  // of earlier experts, and of this one
    for_each_id([&](int /*assignment*/, int id) {
      counts[0] += count_lanes(id < expert);
      counts[1] += count_lanes(id == expert);
    });
    const int own = wave_id();
    if (lane_id() == 0) lds_store(lds_ + 8 * own, counts);
    barrier();
    int first = 0;
    int before = 0;
    int total = 0;
    GS_UNROLL
    for (int wave = 0; wave < kWaves; ++wave) {
      const auto other = lds_load<Vec<int, 2>>(lds_ + 8 * wave);
      first += other[0];
      before += wave < own ? other[1] : 0;
      total += other[1];
    }
    const bool is_local = expert < routing_.experts;
    const bool gathers = is_local && given_.mix.target.data != nullptr;
    if (is_local && thread_id() == 0) global_store(routing_.ends + expert, first + total);
    if (counts[1] > 0) {
      for_each_id([&](int assignment, int id) {
        const int rank = before + count_lanes_before(id == expert);
        before += count_lanes(id == expert);
        if (id != expert) return;
        global_store(routing_.assignments + first + rank, assignment);
        global_store(routing_.rows + assignment, first + rank);
        if (given_.groups.ends != nullptr) {
          global_store(given_.groups.ends + first + rank, first + is_local * total);
          global_store(given_.groups.ids + first + rank, is_local * expert);
        }
        if (gathers) lds_store(lds_ + kTokens + 4 * rank, assignment / routing_.top_k);
      });
    }
    barrier();
    if (gathers) gather(first, total);
  }

 private:
  // Calls `visit` in all lanes, for the wave's share. Past its end, the id is no expert's.
  template <class Visit>
  GS_DEVICE void for_each_id(const Visit& visit) const {
    GS_ROLLED
    for (int first = begin_; first < end_; first += kInFlight * kWaveSize) {
      i64 ids[kInFlight];
      GS_UNROLL
      for (int i = 0; i < kInFlight; ++i) {
        const i64 index = min(first + i * kWaveSize + lane_id(), end_ - 1);
        ids[i] = given_.has_wide_ids ? global_load<i64>(given_.ids + 8 * index)
                                     : global_load<int>(given_.ids + 4 * index);
      }
      GS_UNROLL
      for (int i = 0; i < kInFlight; ++i) {
        if (first + i * kWaveSize >= end_) break;
        const int assignment = first + i * kWaveSize + lane_id();
        const bool is_local = ids[i] >= 0 && ids[i] < routing_.experts;
        visit(assignment, assignment >= end_ ? routing_.experts + 1
                          : is_local         ? static_cast<int>(ids[i])
                                             : routing_.experts);
      }
    }
  }

  GS_DEVICE void gather(int first, int count) const {
    const MixArguments& mix = given_.mix;
    with_runs(mix.target.type, mix.aligned, [&](auto type, auto run) {
      constexpr int kRun = decltype(run)::value;
      const u32 runs = mix.columns / kRun;
      for (u32 i = thread_id(); i < count * runs; i += Threads) {
        const auto rank = static_cast<int>(i / runs);
        copy_run<decltype(type)::value, kRun>(mix, lds_load<int>(lds_ + kTokens + 4 * rank),
                                              first + rank, static_cast<int>(i % runs) * kRun);
      }
    });
  }

  const RouteArguments& given_;
  const Routing& routing_;
  u32 lds_;
  int begin_, end_;
};

template <int Threads, int LdsBytes>
GS_DEVICE void route_experts(const RouteArguments& arguments) {
  static_assert(Router<Threads>::kLdsBytes <= LdsBytes);
  const Router<Threads> router(arguments, allocate_lds<LdsBytes>());
  GS_ROLLED
  for (u32 expert = block_id(); expert <= static_cast<u32>(arguments.mix.routing.experts);
       expert += block_count()) {
    router.run(static_cast<int>(expert));
  }
}

}  // namespace gemmsmith
