// One wave's share of a block tile: reads fragments from LDS and multiplies them.
//
// Any order of K is right if A and B agree on it, so each lane reads whole 16-byte chunks. A
// "step" is the K range of one such read by all lanes; it may feed several instructions.
#pragma once

#include "gemmsmith/layout/lds_tile.hpp"
#include "gemmsmith/load/k_tiles.hpp"
#include "gemmsmith/mma/fragment.hpp"

namespace gemmsmith {

// In a gated kernel, a wave takes the same columns from `TileB` and from the tile that follows it.
template <class Mma, class TileA, class TileB, int WavesM, int WavesN, int GatedParts = 1>
class WaveTile {
  using FragmentA = Fragment<typename Mma::A>;
  using FragmentB = Fragment<typename Mma::B>;
  static constexpr int kParts = FragmentA::kParts;
  static_assert(kParts == FragmentB::kParts);

 public:
  static constexpr int kGatedParts = GatedParts;
  static constexpr int kStepBytes = FragmentA::kReads * Mma::kLaneGroups * kChunkBytes;
  static constexpr int kRows = TileA::kRows / WavesM;
  static constexpr int kColumns = TileB::kRows / WavesN;
  static constexpr int kFragmentsM = kRows / Mma::kM;
  static constexpr int kFragmentsN = GatedParts * kColumns / Mma::kN;
  static constexpr int kStepInstructions = kParts * kFragmentsM * kFragmentsN;

  using Accumulators = typename Mma::Accumulators[kFragmentsM][kFragmentsN];

  template <int Steps>
  struct Fragments {
    FragmentA a[Steps][kFragmentsM];
    FragmentB b[Steps][kFragmentsN];
  };

  int row, column;  // of the wave's corner in the block tile
  int lane;

  GS_DEVICE explicit WaveTile(int thread)
      : row(wave_id() / WavesN * kRows),
        column(wave_id() % WavesN * kColumns),
        lane(thread % kWaveSize) {}

  template <class Each>
  GS_DEVICE static void clear(Each (&acc)[kFragmentsM][kFragmentsN]) {
    GS_UNROLL
    for (int n = 0; n < kFragmentsM * kFragmentsN; ++n) {
      acc[n / kFragmentsN][n % kFragmentsN] = Each{};
      opt_barrier_acc(acc[n / kFragmentsN][n % kFragmentsN]);
    }
  }

  // Keeps a use that wants other registers from drawing the main loop's accumulators into them.
  template <class Each>
  GS_DEVICE static void hold(Each (&acc)[kFragmentsM][kFragmentsN]) {
    GS_UNROLL
    for (int n = 0; n < kFragmentsM * kFragmentsN; ++n) {
      opt_barrier_acc(acc[n / kFragmentsN][n % kFragmentsN]);
    }
  }

  template <int Steps>
  GS_DEVICE void read(Fragments<Steps>& fragments, TileA a, TileB b, int first_step) const {
    GS_UNROLL
    for (int step = 0; step < Steps; ++step) {
      GS_UNROLL
      for (int j = 0; j < kFragmentsN; ++j) {
        fragments.b[step][j] =
            read<typename Mma::B>(j * Mma::kN < kColumns ? b : following(b), column,
                                  j * Mma::kN % kColumns, first_step + step);
      }
      GS_UNROLL
      for (int i = 0; i < kFragmentsM; ++i) {
        fragments.a[step][i] = read<typename Mma::A>(a, row, i * Mma::kM, first_step + step);
      }
    }
  }

  // Issues instructions [Begin, End) of those that the fragments feed, to plain or scaled
  // accumulators.
  template <int Begin, int End, class Target, int Steps>
  GS_DEVICE static void multiply(Target& acc, const Fragments<Steps>& fragments, int first_step) {
    constexpr bool kIsScaled = requires { acc.begin(first_step); };
    if constexpr (kIsScaled && Begin == 0 && End > 0) acc.begin(first_step);
    GS_UNROLL
    for (int n = Begin; n < End; ++n) {
      const int step = n / kStepInstructions;
      const int part = n / (kFragmentsM * kFragmentsN) % kParts;
      const int i = n / kFragmentsN % kFragmentsM;
      const int j = n % kFragmentsN;
      const auto& a = fragments.a[step][i].parts[part];
      const auto& b = fragments.b[step][j].parts[part];
      if constexpr (kIsScaled) {
        acc.multiply(first_step + step, i, j, a, b);
      } else {
        Mma::multiply(a, b, acc[i][j]);
      }
    }
  }

 private:
  template <class Lanes, class Tile>
  GS_DEVICE Fragment<Lanes> read(Tile tile, int corner, int row_step, int step) const {
    // Where a lane has two rows, it reads them in turn, element by element. Chunks would have to
    // be taken apart into the order of the instruction's registers.
    constexpr int kOwnRows = requires { Lanes::kRowStep; } ? 2 : 1;
    using Read = Vec<u32, kChunkBytes / 4 / kOwnRows>;
    constexpr int kReads = Fragment<Lanes>::kReads * kOwnRows;
    const int own_row = corner + Lanes::Row::of(lane);
    const int own_byte = Lanes::Group::of(lane) * int{sizeof(Read)};
    Read reads[kReads];
    GS_UNROLL
    for (int i = 0; i < kReads; ++i) {
      int rows = row_step;
      if constexpr (kOwnRows > 1) rows += i % kOwnRows * Lanes::kRowStep;
      const int bytes = (step * kReads + i) / kOwnRows * Mma::kLaneGroups * int{sizeof(Read)};
      if constexpr (requires { tile.stored; }) {
        reads[i] = tile.template read<Read>(own_row, own_byte, rows, bytes);
      } else {
        reads[i] = Mma::load(tile.at(own_row, own_byte, rows, bytes));
      }
    }
    return bit_cast<Fragment<Lanes>>(reads);
  }
};

// The kinds of instruction that AMD's scheduler tells apart.
enum Unit : u16 {
  kVector = 0x2,
  kMatrix = 0x8,
  kGlobalRead = 0x20,
  kLdsRead = 0x100,
  kLdsWrite = 0x200
};

template <Unit Kind, int Count>
struct Issue {
  // Schedules an even share of the `Count` instructions, for round `Round` of `Rounds`.
  template <int Round, int Rounds>
  GS_DEVICE static void share() {
    schedule_next<Kind, ceil_div(Count * (Round + 1), Rounds) - ceil_div(Count * Round, Rounds)>();
  }
};

// Spreads the next instructions since the last fence over `Rounds` rounds, in the order given.
template <int Rounds, class... Issues, int Round = 0>
GS_DEVICE void interleave(Constant<Round> = {}) {
  (Issues::template share<Round, Rounds>(), ...);
  if constexpr (Round + 1 < Rounds) interleave<Rounds, Issues...>(Constant<Round + 1>{});
}

}  // namespace gemmsmith
