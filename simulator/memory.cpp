// Checks every access to global memory and to LDS.
#include <algorithm>
#include <bit>
#include <cstring>

#include "simulator/machine.hpp"

namespace gemmsmith::simulator {
namespace {

void check_global(const Ranges& ranges, const void* pointer, u32 bytes, const char* access) {
  if (!ranges.contain(static_cast<const char*>(pointer), bytes)) {
    fault("global ", access, " out of bounds: ", bytes, " bytes at ", pointer);
  }
  if ((std::bit_cast<u64>(pointer) & (std::min(bytes & -bytes, 16U) - 1)) != 0) {
    fault("misaligned global ", access, ": ", bytes, " bytes at ", pointer);
  }
}

// Blocks pass data to each other only in the workspace, which is the first region.
bool is_shared(const void* pointer) {
  const Region& workspace = machine->simulation.regions[0];
  return machine->simulation.kernel->combines && pointer >= workspace.begin &&
         pointer < workspace.end;
}

// The first and the last half of each word that an access covers.
std::array<u32, 2> halves_of(u32 address, u32 bytes) {
  return {address / 2 % 2, (address + bytes - 1) / 2 % 2};
}

}  // namespace

Ranges::Ranges(const Simulation& simulation, bool writable) {
  std::vector<std::pair<const char*, const char*>> all;
  for (u64 i = 0; i < simulation.region_count; ++i) {
    const Region& region = simulation.regions[i];
    if (region.begin != region.end && (region.writable || !writable)) {
      all.emplace_back(region.begin, region.end);
    }
  }
  std::ranges::sort(all);
  for (const auto& [begin, end] : all) {
    if (ranges_.empty() || begin >= ranges_.back().second) ranges_.emplace_back(begin, end);
    ranges_.back().second = std::max(ranges_.back().second, end);
  }
}

void Ranges::add(const char* begin, u64 bytes) {
  if (contain(begin, bytes)) return;
  const std::pair range(begin, begin + bytes);
  ranges_.insert(std::ranges::lower_bound(ranges_, range), range);
}

bool Ranges::contain(const char* begin, u64 bytes) const {
  const auto range = std::ranges::upper_bound(ranges_, begin, {}, [](auto r) { return r.second; });
  return range != ranges_.end() && range->first <= begin && begin + bytes <= range->second;
}

void Lds::allocate(u32 bytes, int waves) {
  data_.resize(bytes);
  words_.assign(bytes / 4, {});
  read_at_.resize(std::max(read_at_.size(), words_.size() * waves));
}

void Lds::check_range(u32 address, u32 bytes) const {
  if (u64{address} + bytes > data_.size()) {
    fault("LDS access out of bounds: ", bytes, " bytes at ", address, " of ", data_.size());
  }
  if ((address & (std::min(bytes, 16U) - 1)) != 0 || (bytes % 4 != 0 && bytes != 2)) {
    fault("misaligned LDS access: ", bytes, " bytes at ", address);
  }
}

char* Lds::read(const Wave& wave, u32 address, u32 bytes) {
  check_range(address, bytes);
  const auto halves = halves_of(address, bytes);
  u32* const read_at = &read_at_[wave.id * words_.size()];
  for (u32 i = address / 4; 4 * i < address + bytes; ++i) {
    Word& word = words_[i];
    if (word.state != State::written) {
      fault(word.state == State::unwritten ? "read of unwritten LDS at "
                                           : "read of LDS with a copy still in flight at ",
            4 * i);
    }
    for (const u32 half : halves) {
      if (word.written_at[half] <= wave.clock[word.writers[half]]) continue;
      fault("LDS race at ", 4 * i, ": wave ", wave.id, " reads what wave ", int{word.writers[half]},
            " wrote, with no barrier between");
    }
    word.readers |= 1U << wave.id;
    read_at[i] = wave.clock[wave.id];
  }
  return &data_[address];
}

char* Lds::write(const Wave& wave, u32 address, u32 bytes) {
  check_range(address, bytes);
  const auto halves = halves_of(address, bytes);
  for (u32 i = address / 4; 4 * i < address + bytes; ++i) {
    Word& word = words_[i];
    const auto race = [&](int other, const char* did) {
      fault("LDS race at ", 4 * i, ": wave ", wave.id, " overwrites what wave ", other, did,
            ", with no barrier between");
    };
    if (word.state == State::in_flight)
      fault("write to LDS with a copy still in flight at ", 4 * i);
    for (const u32 half : halves) {
      if (word.written_at[half] > wave.clock[word.writers[half]])
        race(word.writers[half], " wrote");
      word.written_at[half] = wave.clock[wave.id];
      word.writers[half] = wave.id;
    }
    for (u32 readers = word.readers; readers != 0; readers &= readers - 1) {
      const int reader = std::countr_zero(readers);
      if (read_at_[reader * words_.size() + i] > wave.clock[reader]) race(reader, " read");
    }
    word.readers = 0;
    word.state = State::written;
  }
  return &data_[address];
}

void Lds::claim(const Wave& wave, u32 address, u32 bytes) {
  write(wave, address, bytes);
  for (u32 i = address / 4; i < (address + bytes) / 4; ++i) words_[i].state = State::in_flight;
}

char* Lds::land(u32 address, u32 bytes) {
  for (u32 i = address / 4; i < (address + bytes) / 4; ++i) words_[i].state = State::written;
  return &data_[address];
}

const void* global_read(const void* pointer, u32 bytes) {
  check_global(machine->readable, pointer, bytes, "read");
  if (is_shared(pointer)) machine->coherence.read(*lane->wave, pointer);
  return pointer;
}

void* global_write(void* pointer, u32 bytes) {
  check_global(machine->writable, pointer, bytes, "write");
  if (is_shared(pointer)) machine->coherence.write(*lane->wave, pointer);
  return pointer;
}

void allow_reads(const void* constant, u32 bytes) {
  machine->readable.add(static_cast<const char*>(constant), bytes);
}

void allocate_lds(u32 bytes) {
  Lds& lds = lane->wave->block->lds;
  if (!lds.allocated()) lds.allocate(bytes, static_cast<int>(machine->cluster->waves.size()));
}

const void* lds_read(u32 address, u32 bytes) {
  if (machine->banks) machine->banks->record(lane->index, address, bytes, false);
  return lane->wave->block->lds.read(*lane->wave, address, bytes);
}

void* lds_write(u32 address, u32 bytes) {
  if (machine->banks) machine->banks->record(lane->index, address, bytes, true);
  return lane->wave->block->lds.write(*lane->wave, address, bytes);
}

// ldmatrix.x4: lane 8b + r names row r of block b, and lane l gets word l % 4 of each row l / 4.
// Transposed, it gets the same two elements of column l / 4.
void lds_load_blocks(u32 address, bool transposes, u32* words) {
  lane->inputs[0] = lds_read(address, 16);
  lane->output = words;
  collective({"ldmatrix"}, [=](Wave& wave) {
    for (const Lane& each : wave.lanes) {
      for (int i = 0; i < 8; ++i) {
        int row = each.index / 4, column = each.index % 4 * 2 + i % 2;
        if (transposes) std::swap(row, column);
        const auto* elements = static_cast<const u16*>(wave.lanes[i / 2 * 8 + row].inputs[0]);
        static_cast<u16*>(each.output)[i] = elements[column];
      }
    }
  });
}

}  // namespace gemmsmith::simulator
