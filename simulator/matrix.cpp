// MFMA, WMMA and mma.sync. The lane layouts are written here from the hardware's description, apart
// from the catalogue that kernels are generated from, so that a wrong entry in either one fails.
#include <regex.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "simulator/formats.hpp"
#include "simulator/machine.hpp"

namespace gemmsmith::simulator {
namespace {

struct Place {
  int lane, index;
};

// AMD distributes `position` in runs, round-robin over the groups of `width` lanes.
Place dealt(int line, int position, int width, int groups, int run) {
  return {line + width * (position / run % groups),
          position % run + run * (position / run / groups)};
}

struct Instruction {
  int m, n, k;
  Format a, b;
  std::vector<int> constants;
  bool upper_half_repeats = false;
  bool has_scales = false;
  bool flushes_subnormals = false;
  // By lane, then register: the element's offset in a[m][k], b[k][n] and d[m][n].
  std::vector<int> a_offsets{}, b_offsets{}, d_offsets{};

  template <class A, class B, class D>
  void lay_out(int lanes, A a_place, B b_place, D d_place) {
    const auto invert = [](int rows, int columns, int holders, auto place) {
      std::vector<int> offsets(static_cast<size_t>(rows) * columns);
      for (int at = 0; at < rows * columns; ++at) {
        const auto [holder, index] = place(at / columns, at % columns);
        offsets.at(holder * (rows * columns / holders) + index) = at;
      }
      return offsets;
    };
    const int input_lanes = upper_half_repeats ? lanes / 2 : lanes;
    a_offsets = invert(m, k, input_lanes, a_place);
    b_offsets = invert(k, n, input_lanes, b_place);
    d_offsets = invert(m, n, lanes, d_place);
  }
};

// The groups of a pattern, which are empty where they did not match. Each installation compiles
// this file, and std::regex would add seconds to that.
std::array<std::string, 8> parts_of(const std::string& opcode, const char* pattern) {
  regex_t compiled;
  regmatch_t found[8];
  if (regcomp(&compiled, pattern, REG_EXTENDED) != 0) fault("bad pattern ", pattern);
  const bool matches = regexec(&compiled, opcode.c_str(), std::size(found), found, 0) == 0;
  regfree(&compiled);
  if (!matches) fault("unknown instruction ", opcode);
  std::array<std::string, 8> parts;
  for (size_t i = 0; i < parts.size(); ++i) {
    if (found[i].rm_so >= 0)
      parts[i].assign(opcode, found[i].rm_so, found[i].rm_eo - found[i].rm_so);
  }
  return parts;
}

const char* scaled_format(int code) {
  if (code != 0 && code != 1 && code != 4) fault("the format ", code, " is not modelled");
  return code == 0 ? "fp8" : code == 1 ? "bf8" : "fp4";
}

Instruction amd_instruction(const std::string& opcode, const std::vector<int>& given,
                            bool has_scales) {
  const auto parts =
      parts_of(opcode,
               "^(mfma|wmma)_(scale_)?[fi][0-9]+_([0-9]+)x[0-9]+x([0-9]+)_?([a-z][a-z0-9]*)"
               "(_fp8|_bf8)?(_1k|_w32|_w32_gfx12)?$");
  const int size = std::stoi(parts[3]);
  const int depth = std::stoi(parts[4]);
  const bool mfma = parts[1] == "mfma";
  const bool scaled = !parts[2].empty();
  const bool gfx11 = parts[7] == "_w32";
  const bool gfx1250 = !mfma && parts[7].empty();
  const auto format = [&](int operand) {
    const std::string named = operand == 1 && !parts[6].empty() ? parts[6].substr(1) : parts[5];
    return Format(scaled ? scaled_format(given.at(operand)) : named,
                  machine->simulation.table->fp8);
  };
  Instruction found{size, size, depth, format(0), format(1), {}, gfx11, has_scales};
  found.flushes_subnormals = std::string_view(machine->simulation.table->architecture) == "gfx90a";
  if (found.a.bits() != found.b.bits()) fault(opcode, " mixes widths, which is not modelled");
  if (has_scales && depth != 128) fault("the scales of ", opcode, " are not modelled");

  // The only constants modelled: no negation, clamp or broadcast, signed integers, and E8M0 scales
  // that are 1 or come from the first byte or lanes.
  if (has_scales) {
    found.constants = {given.at(0), given.at(1)};
    found.constants.resize(mfma ? 4 : 9);
  } else if (scaled) {
    found.constants = {given.at(0), given.at(1), 0, 127, 0, 127};
  } else if (found.a.is_integer() && !mfma) {
    found.constants = gfx1250 ? std::vector{1, 1, 0, 0} : std::vector{1, 1, 0};
  } else {
    found.constants.resize(mfma ? 3 : !gfx1250 ? 0 : found.a.bytes() == 1 ? 3 : 5);
  }

  const int lanes = mfma ? 64 : 32;
  if (lanes != machine->simulation.table->wave_size) fault(opcode, " needs waves of ", lanes);
  const int groups = gfx11 ? 1 : lanes / size;
  const int run = gfx11 ? depth : std::min(depth / groups, 128 / found.a.bits());
  const int d_run = gfx11 || found.a.bits() == 64 ? 1 : mfma ? 4 : 8;
  found.lay_out(
      lanes, [=](int i, int k) { return dealt(i, k, size, groups, run); },
      [=](int k, int j) { return dealt(j, k, size, groups, run); },
      [=](int i, int j) { return dealt(j, i, size, lanes / size, d_run); });
  return found;
}

// From the PTX manual's figures for m16n8k8, m16n8k16 and m16n8k32.
Instruction ptx_instruction(const std::string& opcode) {
  const auto parts = parts_of(
      opcode, R"(^mma\.sync\.aligned\.m16n8k([0-9]+)\.row\.col\.[^.]+\.([^.]+)\.([^.]+)\.[^.]+$)");
  Instruction found{16, 8, std::stoi(parts[1]), {parts[2], Fp8::ocp}, {parts[3], Fp8::ocp}, {}};
  const int word = std::max(4 / found.a.bytes(), 1);
  found.lay_out(
      32,
      [=](int i, int k) {
        return Place{i % 8 * 4 + k / word % 4, (k / word / 4 * 2 + i / 8) * word + k % word};
      },
      [=](int k, int j) { return Place{j * 4 + k / word % 4, k / word / 4 * word + k % word}; },
      [](int i, int j) { return Place{i % 8 * 4 + j / 2, i / 8 * 2 + j % 2}; });
  return found;
}

const Instruction& look_up(const char* opcode, const int* constants, int count, bool has_scales) {
  // An opcode is a literal, so its address identifies it; constants may choose the formats.
  static thread_local std::multimap<const char*, Instruction> known;
  const std::span given(constants, count);
  for (auto [at, end] = known.equal_range(opcode); at != end; ++at) {
    if (std::ranges::equal(at->second.constants, given)) return at->second;
  }
  const std::string name = opcode;
  Instruction found = name.starts_with("mma.")
                          ? ptx_instruction(name)
                          : amd_instruction(name, {given.begin(), given.end()}, has_scales);
  if (!std::ranges::equal(found.constants, given)) fault(opcode, " has unexpected constants");
  return known.emplace(opcode, std::move(found))->second;
}

void unpack(const Wave& wave, int operand, const Instruction& instruction, float* matrix) {
  const Format format = operand == 0 ? instruction.a : instruction.b;
  const std::vector<int>& offsets = operand == 0 ? instruction.a_offsets : instruction.b_offsets;
  const size_t lanes = wave.lanes.size() / (instruction.upper_half_repeats ? 2 : 1);
  const int count = static_cast<int>(offsets.size() / lanes);
  const int* offset = offsets.data();
  for (size_t l = 0; l < lanes; ++l) {
    const void* elements = wave.lanes[l].inputs[operand];
    for (int i = 0; i < count; ++i) matrix[*offset++] = format.decode(elements, i);
    if (instruction.upper_half_repeats &&
        std::memcmp(elements, wave.lanes[l + lanes].inputs[operand],
                    static_cast<size_t>(count) * format.bytes()) != 0) {
      fault("lanes 16 to 31 must repeat the WMMA operands of lanes 0 to 15");
    }
  }
  if (instruction.flushes_subnormals) {
    std::ranges::replace_if(
        std::span(matrix, offsets.size()), [&](float x) { return format.is_subnormal(x); }, 0);
  }
}

// The scale of one row's block of 32. MFMA has it in byte 0 of a lane for each block, and WMMA in
// one byte of the row's lane.
double scale(const Wave& wave, int operand, int row, int block) {
  const bool mfma = wave.lanes.size() == 64;
  const Lane& holder = wave.lanes[mfma ? row + 16 * block : row];
  const u8 code = static_cast<const u8*>(holder.inputs[2 + operand])[mfma ? 0 : block];
  return code == 255 ? NAN : std::ldexp(1.0, code - 127);
}

// 16x16x128. Each block's product is scaled in double, so that opposite scales may cancel.
void scaled_product(const Wave& wave, const float* a, const float* b, float* d) {
  double sums[16][16] = {};
  for (i64 block = 0; block < 4; ++block) {
    float rows[16][32];
    double scales[2][16];
    for (int i = 0; i < 16; ++i) {
      std::copy_n(a + i * i64{128} + block * 32, 32, rows[i]);
      for (int side : {0, 1}) scales[side][i] = scale(wave, side, i, static_cast<int>(block));
    }
    product(rows[0], b + block * 32 * 16, d, 16, 16, 32);
    for (int at = 0; at < 256; ++at) {
      sums[at / 16][at % 16] += d[at] * scales[0][at / 16] * scales[1][at % 16];
    }
  }
  for (int at = 0; at < 256; ++at) d[at] = static_cast<float>(sums[at / 16][at % 16]);
}

// f64 is a chain of FMAs along K, which begins with the accumulator.
void execute_doubles(const Wave& wave, const Instruction& instruction) {
  const auto gather = [&](int operand, const std::vector<int>& offsets, double* matrix) {
    const size_t count = offsets.size() / wave.lanes.size();
    for (size_t i = 0; i < offsets.size(); ++i) {
      const auto* const held = static_cast<const char*>(wave.lanes[i / count].inputs[operand]);
      std::memcpy(matrix + offsets[i], held + i % count * sizeof(double), sizeof(double));
    }
  };
  double a[128];
  double b[128];
  gather(0, instruction.a_offsets, a);
  gather(1, instruction.b_offsets, b);
  const size_t count = instruction.d_offsets.size() / wave.lanes.size();
  for (size_t i = 0; i < instruction.d_offsets.size(); ++i) {
    double& sum = static_cast<double*>(wave.lanes[i / count].output)[i % count];
    const int row = instruction.d_offsets[i] / instruction.n;
    const int column = instruction.d_offsets[i] % instruction.n;
    for (int k = 0; k < instruction.k; ++k)
      sum = std::fma(a[row * instruction.k + k], b[k * instruction.n + column], sum);
  }
}

// Not inlined: its arrays would spread every lane's stack over more cache lines.
[[gnu::noinline]] void execute(const Wave& wave, const Instruction& instruction) {
  if (instruction.a.bits() == 64) return execute_doubles(wave, instruction);
  float a[2048];
  float b[2048];
  float d[1024];
  unpack(wave, 0, instruction, a);
  unpack(wave, 1, instruction, b);
  if (instruction.has_scales) {
    scaled_product(wave, a, b, d);
  } else {
    product(a, b, d, instruction.m, instruction.n, instruction.k);
  }
  const Format format = instruction.a;
  const int count = static_cast<int>(instruction.d_offsets.size() / wave.lanes.size());
  const int* offset = instruction.d_offsets.data();
  for (const Lane& each : wave.lanes) {
    for (int i = 0; i < count; ++i) format.accumulate(each.output, i, d[*offset++]);
  }
}

}  // namespace

void multiply(const char* opcode, const void* a, const void* b, void* sums, const int* constants,
              int count, const void* const* scales) {
  lane->inputs[0] = a;
  lane->inputs[1] = b;
  if (scales != nullptr) std::copy_n(scales, 2, lane->inputs + 2);
  lane->output = sums;
  collective({opcode}, [=](const Wave& wave) {
    execute(wave, look_up(opcode, constants, count, scales != nullptr));
  });
}

}  // namespace gemmsmith::simulator
