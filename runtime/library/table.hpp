// The one symbol that a libgemmsmith_<arch>.so exports. Every generated table includes this file,
// so it includes no standard header.
#pragma once

#include "gemmsmith/arguments.hpp"
#include "library/costs.hpp"

namespace gemmsmith {

// Raise it with any change to this file or to what it includes.
constexpr int kTableVersion = 15;

enum class Role : u8 { gemm, reduce, pack, split, upload, arrange, route, mix, gate, quantise };
enum class Fp8 : u8 { none, ocp, fnuz };
enum class Family : u8 { tiled, wgmma, skinny, flat };
enum class Scaling : u8 { none, blocks, mx };  // the scales that the main loop applies

struct CustomEpilogue {
  const char* name;
  const char* definition;
  int gated_parts;  // 2 if it is gated
  int inputs;
  bool is_scalar[kMaxInputs];
};

// All are null for a kernel that is listed but not built.
struct Code {
  // The build leaves an empty code object for a kernel that would need scratch memory.
  bool is_left_out() const { return image != nullptr && image == image_end; }

  const u8* image = nullptr;
  const u8* image_end = nullptr;
  void (*entry)(const void* arguments) = nullptr;  // for the simulator
};

// Each wave reads fragments and multiplies them in registers.
struct TiledKernel {
  bool loads_scalars;  // and so takes any layout and alignment
  bool gathers_rows;   // it obeys Arguments::gather
  int lds_cycles;      // of a K tile
  double in_flight;    // K tiles that hide the latency of a load
};

// A producer warp feeds consumer warpgroups by TMA.
struct WgmmaKernel {
  int consumers;    // 2 for ping-pong, which overlaps epilogues with main loops
  bool skews;       // its warpgroups can take the last K tiles in turn
  int box_columns;  // the maximum width of a TMA store box
  int ring_bytes;
  int scale_bytes;  // at the end of each stage
  int word_depth;   // the fewest weights along K that share a word of scales
  struct {
    int rows, bytes;
  } boxes[2];  // a stage holds whole ones of A and of B
};

// A block holds whole small matrices in LDS.
struct FlatKernel {
  int waves, wave_tile[2];
  int unit;       // an edge tile shrinks to a multiple of this
  int in_flight;  // chunks of a thread
};

struct Kernel {
  const char* name;
  Code code;
  Role role;
  bool grouped;
  int threads;
  int tile[3];
  Type types[2];  // of A and B; a helper has only the first
  const CustomEpilogue* epilogue = nullptr;
  bool k_major[2] = {true, true};
  Scaling scaling = Scaling::none;
  Weights weights = Weights::none;
  Type output = Type::f32;
  MemoryOp memory_op = MemoryOp::store;
  int cluster[2] = {1, 1};
  Operand narrow_axis = kB;  // a call's `width` is the rows of this operand in a tile
  int width_step = 0;        // and may be any multiple of this
  int lds_bytes = 0;
  int accumulator_registers = 0;
  int blocks_per_cu = 1;    // an estimate, for the cost model
  int tile_cycles = 0;      // of one K tile's matrix instructions on a compute unit
  bool tuned_only = false;  // built for a tuned entry, so it must change no other problem's kernel
  bool combines = false;    // it can split K, or stream it, within its own launch
  int order = 0;            // kernels with the same one add a row's products in the same order
  Family family = Family::tiled;
  union {
    TiledKernel tiled = {};
    WgmmaKernel wgmma;
    FlatKernel flat;
  };
};

// The kernel that `gemmsmith tune` found fastest for one problem, with a row-major D.
struct Tuned {
  struct Key {
    int compute_units;
    Grouping grouping;
    int groups, m, n, k;
    Type a, b;
    Type output;
    bool a_k_major, b_k_major;
    Scaling scaling;
    Weights weights;
    bool swiglu;

    bool operator==(const Key&) const = default;
  };

  Key key;
  const Kernel* kernel;
  int splits, width;
};

constexpr i64 kTensorStrideLimit = i64{1} << 40;

// What a tensor map describes; see sm90/tma.hpp.
struct TensorShape {
  char* base;
  int element_bytes;
  u64 extents[3];
  u64 strides[2];  // in bytes, of all but the first dimension
  u32 box[2];
  bool swizzles = true;
  bool rounds_to_tf32 = false;  // to nearest, where wgmma would truncate
};

// Memory that a simulated kernel may touch.
struct Region {
  const char* begin;
  const char* end;
  bool writable;
};

struct Simulation {
  const struct Table* table;
  const Kernel* kernel;
  u32 blocks;
  const void* arguments;
  const Region* regions;
  u64 region_count;
};

struct Table {
  int version;
  const char* architecture;
  const char* options;  // of the command that generated it, quoted for a shell
  Fp8 fp8;
  bool has_mx;
  int wave_size;
  int compute_units;
  int xcds;
  // What one compute unit holds. Registers are counted for each lane.
  struct {
    int registers_per_simd, register_granule, waves_per_simd, lds_bytes, lds_bytes_per_block;
  } capacity;
  double gigahertz;
  double gigabytes_per_second;
  const Costs* costs;
  const Kernel* kernels;
  int kernel_count;
  const Tuned* tuned;
  int tuned_count;
  const char* (*simulate)(const Simulation&);  // returns the first fault, or null
};

}  // namespace gemmsmith

#ifdef GS_SIMULATOR
namespace gemmsmith::simulator {
const char* run(const Simulation& simulation);
}
#define GEMMSMITH_SIMULATE simulator::run
#define GEMMSMITH_EMBED(name) extern "C" void name(const void* arguments);
#define GEMMSMITH_CODE(name) {.entry = name}
#else
#define GEMMSMITH_SIMULATE nullptr
#define GEMMSMITH_EMBED(name)                                                          \
  asm(".pushsection .rodata\n.balign 64\n" #name ": .incbin \"" #name GEMMSMITH_SUFFIX \
      "\"\n" #name "_end:\n.popsection");                                              \
  extern "C" __attribute__((visibility("hidden"))) const unsigned char name[], name##_end[];
#define GEMMSMITH_CODE(name) {.image = name, .image_end = name##_end}
#endif

#define GEMMSMITH_EXPORT_TABLE(table)                                               \
  extern "C" __attribute__((visibility("default"))) const void* gemmsmith_table() { \
    return &(table);                                                                \
  }
