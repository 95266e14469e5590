// AMD's direct-to-LDS copies, which land as late as the waits allow, and its transposing reads.
#include <algorithm>
#include <cstring>

#include "simulator/machine.hpp"

namespace gemmsmith::simulator {
namespace {

// `bytes` of LDS, of which the first `valid` come from `source` and the rest are zero.
struct Span {
  u32 target, bytes;
  const char* source;
  u32 valid;
};

void start_copy(Wave& wave, std::vector<Span> spans) {
  Lds& lds = wave.block->lds;
  for (const Span& span : spans) lds.claim(wave, span.target, span.bytes);
  wave.copies.emplace_back([&wave, &lds, spans = std::move(spans)] {
    for (const Span& span : spans) {
      lds.land(span.target, span.bytes);
      // It counts as this wave's write, made now: other waves need a barrier after the wait.
      char* const target = lds.write(wave, span.target, span.bytes);
      std::memset(target, 0, span.bytes);
      if (span.valid > 0) std::memcpy(target, global_read(span.source, span.valid), span.valid);
    }
  });
}

// The lane whose data becomes element `n` of lane `l`, from the hardware's description.
int giving_lane(int l, int n, int element_bytes) {
  const int group = l & ~15;
  if (machine->simulation.table->wave_size == 64) {  // gfx950
    return group + (element_bytes == 2 ? 4 * n + (l >> 2 & 3) : 2 * n + (l >> 3 & 1));
  }
  return element_bytes == 2 ? (l & ~7) + n : group + 4 * (l >> 3 & 1) + (n & 3) + 8 * (n >> 2);
}

}  // namespace

void copy_lanes(u32 start, const char* source) {
  lane->inputs[0] = source;
  lane->value = static_cast<int>(start);
  collective({"a copy to LDS"}, [start](Wave& wave) {
    std::vector<Span> spans;
    for (const Lane& each : wave.lanes) {
      if (each.value != static_cast<int>(start)) fault("a copy's LDS address differs among lanes");
      const auto* from = static_cast<const char*>(each.inputs[0]);
      spans.push_back({start + 16 * each.index, 16, from, from != nullptr ? 16U : 0U});
    }
    start_copy(wave, std::move(spans));
  });
}

void copy_box(u32 target, int lines, int line_bytes, int padding, const char* source, u32 stride,
              int valid_lines, int valid_bytes) {
  collective({"a tensor copy"}, [=](Wave& wave) {
    std::vector<Span> spans;
    for (int line = 0; line < lines; ++line) {
      const u32 valid = line < valid_lines ? std::clamp(valid_bytes, 0, line_bytes) : 0;
      const char* const from = source + u64{stride} * line;
      // The mover is reported to touch a line's full width; see TensorCopier.
      const u64 in_page = -reinterpret_cast<u64>(from + valid) % 4096 + valid;
      if (valid > 0 && in_page < static_cast<u32>(line_bytes) &&
          stride >= static_cast<u32>(line_bytes)) {
        global_read(from + in_page, 1);
      }
      spans.push_back(
          {target + line * (line_bytes + padding), static_cast<u32>(line_bytes), from, valid});
    }
    start_copy(wave, std::move(spans));
  });
}

void wait_for_copies(int pending) {
  collective({"a wait for copies"}, [pending](Wave& wave) {
    for (; std::ssize(wave.copies) > pending; wave.copies.pop_front()) wave.copies.front()();
  });
}

void transpose(const void* given, int element_bytes, int bytes, void* result) {
  const bool wide = machine->simulation.table->wave_size == 32 && element_bytes == 2;
  if (bytes != (wide ? 16 : 8)) fault("no transposing read gives ", bytes, " bytes of these");
  lane->inputs[0] = given;
  lane->output = result;
  collective({"a transposing read"}, [=](Wave& wave) {
    const int count = bytes / element_bytes;
    for (const Lane& each : wave.lanes) {
      for (int n = 0; n < count; ++n) {
        const Lane& giver = wave.lanes[giving_lane(each.index, n, element_bytes)];
        std::copy_n(static_cast<const char*>(giver.inputs[0]) + each.index % count * element_bytes,
                    element_bytes, static_cast<char*>(each.output) + n * element_bytes);
      }
    }
  });
}

}  // namespace gemmsmith::simulator
