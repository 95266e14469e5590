// Hopper's asynchronous units. Each does its work as late as the kernel's waits allow, so that a
// missing or miscounted wait shows.
#include "simulator/hopper.hpp"

#include <bit>
#include <cstdio>

#include "simulator/formats.hpp"
#include "simulator/machine.hpp"

namespace gemmsmith::simulator {
namespace {

u32 swizzled(u32 address, u32 row_bytes) { return address ^ (address >> 3 & (row_bytes - 16)); }

MBarrier& mbarrier_at(Block& block, u32 address) {
  const auto found = block.mbarriers.find(address);
  if (found == block.mbarriers.end()) fault("no mbarrier was initialised at ", address);
  return found->second;
}

void complete_if_ready(MBarrier& barrier) {
  if (barrier.arrived != barrier.arrivals || barrier.bytes_missing != 0) return;
  for (const Deferred& copy : barrier.copies) copy();
  barrier.copies.clear();
  barrier.complete();
}

// One box of a tensor, and the rules of cp.async.bulk.tensor.
class Box {
 public:
  Box(const TensorMap& map, Coordinates at, u32 lds) : at_(at), lds_(lds) {
    std::memcpy(&shape_, map.words, sizeof shape_);
    if (i64{at.column} * shape_.element_bytes % 16 != 0 ||
        lds % (shape_.swizzles ? 8 * row_bytes() : 128) != 0) {
      fault("the tensor copy is misaligned");
    }
  }

  u32 bytes() const { return row_bytes() * shape_.box[1]; }

  // What a load does to a chunk on its way. It rounds to nearest even, and leaves a NaN alone.
  void convert(char* chunk) const {
    for (int at = 0; at < 16 && shape_.rounds_to_tf32; at += 4) {
      u32 bits = 0;
      std::memcpy(&bits, chunk + at, 4);
      if (std::isnan(std::bit_cast<float>(bits))) continue;
      bits = (bits + 0xfff + (bits >> 13 & 1)) & kTf32Bits;
      std::memcpy(chunk + at, &bits, 4);
    }
  }

  // Visits each 16-byte chunk with its LDS address, its global address and its bytes inside the
  // tensor.
  template <class Visit>
  void for_each_chunk(Visit visit) const {
    const auto inside = [&](int axis, i64 index) {
      return static_cast<u64>(index) < shape_.extents[axis];
    };
    for (u32 offset = 0; offset < bytes(); offset += 16) {
      const i64 row = at_.row + i64{offset / row_bytes()};
      const i64 byte = i64{at_.column} * shape_.element_bytes + offset % row_bytes();
      const i64 left = static_cast<i64>(shape_.extents[0]) * shape_.element_bytes - byte;
      const bool exists = inside(1, row) && inside(2, at_.layer) && left > 0;
      const u64 global = std::bit_cast<u64>(shape_.base) + byte + row * shape_.strides[0] +
                         at_.layer * shape_.strides[1];
      visit(shape_.swizzles ? swizzled(lds_ + offset, row_bytes()) : lds_ + offset,
            std::bit_cast<char*>(global), exists ? std::min<i64>(left, 16) : 0);
    }
  }

 private:
  u32 row_bytes() const { return shape_.box[0] * shape_.element_bytes; }

  TensorShape shape_{};
  Coordinates at_;
  u32 lds_;
};

// Reads `rows` rows of one step of a wgmma operand, into matrix[row * row_step + k * k_step].
void read_operand(Wave& wave, u64 descriptor, bool transposed, const Format& format, int first_row,
                  int rows, float* matrix, int row_step, int k_step) {
  if (descriptor >> 62 != 1) fault("only the 128-byte swizzle of wgmma is modelled");
  const u32 start = (descriptor & 0x3fff) * 16;
  const u32 leading = (descriptor >> 16 & 0x3fff) * 16;
  const u32 stride = (descriptor >> 32 & 0x3fff) * 16;
  const int vector = 16 / format.bytes();
  for (int row = 0; row < rows; row += transposed ? vector : 1) {
    for (int k = 0; k < 2 * vector; k += transposed ? 1 : vector) {
      const int r = first_row + row;
      const u32 offset = transposed ? r / 64 * leading + k / 8 * stride + k % 8 * 128 + r % 64 * 2
                                    : r / 8 * stride + r % 8 * 128 + k * format.bytes();
      const char* chunk = wave.block->lds.read(wave, swizzled(start + offset, 128), 16);
      for (int i = 0; i < vector; ++i) {
        matrix[row * row_step + k * k_step + i * (transposed ? row_step : k_step)] =
            format.decode(chunk, i);
      }
    }
  }
}

// A warp's 16x16 of a 16-bit A in registers, by the PTX manual's figure for m64nNk16.
void read_fragments(const std::array<const void*, 32>& fragments, const Format& format,
                    float* matrix) {
  for (int l = 0; l < 32; ++l) {
    for (int i = 0; i < 8; ++i) {
      matrix[(l / 4 + i / 2 % 2 * 8) * 16 + i / 4 * 8 + l % 4 * 2 + i % 2] =
          format.decode(fragments[l], i);
    }
  }
}

}  // namespace

void mbarrier_init(u32 barrier, u32 arrivals) {
  lds_write(barrier, 8);
  lane->wave->block->mbarriers[barrier].arrivals = static_cast<int>(arrivals);
}

void mbarrier_arrive(u32 barrier, int rank, u32 bytes) {
  Wave& wave = *lane->wave;
  MBarrier& found =
      mbarrier_at(rank < 0 ? *wave.block : machine->cluster->blocks.at(rank), barrier);
  if (++found.arrived > found.arrivals) fault("too many arrivals at the mbarrier at ", barrier);
  found.bytes_missing += bytes;
  wave.publish(found.gathering);
  if (found.copies.empty()) complete_if_ready(found);
}

void mbarrier_wait(u32 barrier, u32 parity) {
  collective({"an mbarrier"}, [=](Wave& wave) {
    MBarrier& found = mbarrier_at(*wave.block, barrier);
    wait_until([&found, parity] {
      if (found.generation % 2 == parity) complete_if_ready(found);
      return found.generation % 2 != parity;
    });
    wave.clock.join(found.released);
  });
}

void copy_async(u32 target, const void* source, int bytes) {
  Wave& wave = *lane->wave;
  wave.block->lds.claim(wave, target, bytes);
  wave.copies.emplace_back([=, &wave] {
    std::memcpy(wave.block->lds.land(target, bytes), global_read(source, bytes), bytes);
  });
}

void mbarrier_arrive_after_copies(u32 barrier) {
  Wave& wave = *lane->wave;
  auto& copies = mbarrier_at(*wave.block, barrier).copies;
  copies.insert(copies.end(), wave.copies.begin(), wave.copies.end());
  wave.copies.clear();
  mbarrier_arrive(barrier, -1, 0);
}

void tma_load(u32 target, const TensorMap& map, Coordinates at, u32 barrier, int blocks) {
  Wave& wave = *lane->wave;
  const Box box(map, at, target);
  for (int rank = 0; rank < blocks; ++rank) {
    Block& block = blocks == 1 ? *wave.block : machine->cluster->blocks.at(rank);
    MBarrier& found = mbarrier_at(block, barrier);
    block.lds.claim(wave, target, box.bytes());
    wave.publish(found.gathering);
    found.bytes_missing -= box.bytes();
    found.copies.emplace_back([box, &block] {
      box.for_each_chunk([&](u32 lds, const char* global, i64 bytes) {
        char* chunk = static_cast<char*>(std::memset(block.lds.land(lds, 16), 0, 16));
        if (bytes > 0) std::memcpy(chunk, global_read(global, bytes), bytes);
        box.convert(chunk);
      });
    });
  }
}

void tma_store(const TensorMap& map, Coordinates at, u32 source) {
  lane->wave->tma_stores.emplace_back([box = Box(map, at, source)] {
    box.for_each_chunk([](u32 lds, char* global, i64 bytes) {
      if (bytes > 0) std::memcpy(global_write(global, bytes), lds_read(lds, 16), bytes);
    });
  });
}

void tma_store_wait(int pending) {
  for (auto& stores = lane->wave->tma_stores; std::ssize(stores) > pending; stores.pop_front()) {
    stores.front()();
  }
}

void wgmma(const char* opcode, u64 a, u64 b, void* sums, bool keep, int transpose_a,
           int transpose_b, const void* registers) {
  lane->output = sums;
  lane->inputs[0] = registers;
  collective({opcode}, [=](Wave& wave) {
    int n = 0;
    int k = 0;
    char a_type[8] = "";
    char b_type[8] = "";
    // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): the text is generated
    std::sscanf(opcode, "wgmma.mma_async.sync.aligned.m64n%dk%d.%*[^.].%7[^.].%7s", &n, &k, a_type,
                b_type);
    const Format a_format(a_type, Fp8::ocp);
    const Format b_format(b_type, Fp8::ocp);
    std::array<void*, 32> outputs{};
    std::array<const void*, 32> fragments{};
    for (const Lane& each : wave.lanes) {
      outputs[each.index] = each.output;
      fragments[each.index] = each.inputs[0];
    }
    wave.open_wgmmas.emplace_back([=, &wave] {
      std::vector<float> values(16 * k + k * n + 16 * n);
      float* const rows = values.data();
      float* const columns = rows + i64{16} * k;
      float* const d = columns + i64{k} * n;
      if (registers == nullptr) {
        const int first_row = wave.first_thread / 32 % 4 * 16;
        read_operand(wave, a, transpose_a, a_format, first_row, 16, rows, k, 1);
      } else {
        read_fragments(fragments, a_format, rows);
      }
      read_operand(wave, b, transpose_b, b_format, 0, n, columns, 1, n);
      product(rows, columns, d, 16, n, k);
      for (int l = 0; l < 32; ++l) {
        if (!keep) std::memset(outputs[l], 0, size_t{2} * n);
        for (int i = 0; i < n / 2; ++i) {
          a_format.accumulate(outputs[l], i,
                              d[(l / 4 + i / 2 % 2 * 8) * n + i / 4 * 8 + l % 4 * 2 + i % 2]);
        }
      }
    });
  });
}

void wgmma_commit() {
  collective({"a wgmma commit"},
             [](Wave& wave) { wave.wgmma_groups.emplace_back().swap(wave.open_wgmmas); });
}

void wgmma_wait(int pending) {
  collective({"a wgmma wait"}, [=](Wave& wave) {
    for (auto& groups = wave.wgmma_groups; std::ssize(groups) > pending; groups.pop_front()) {
      for (const Deferred& multiply : groups.front()) multiply();
    }
  });
}

}  // namespace gemmsmith::simulator
