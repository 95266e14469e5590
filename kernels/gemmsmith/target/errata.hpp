// Workarounds for AMD errata that some clang lacks. inspection/errata.py has the rule for each, and
// cmake/errata.cmake those that are compiler flags. All do nothing on other targets.
#pragma once

#include "gemmsmith/base.hpp"

namespace gemmsmith {

// A kernel's first statement. On gfx1250, a wave's first VALU instruction must be a v_nop, and its
// first vector memory access must be in no clause. The prefetch is speculative, and cannot fault.
GS_DEVICE void entry_prologue() {
#ifdef __gfx1250__
  asm volatile("s_mov_b64 s[64:65], 0\n\tv_nop\n\tglobal_prefetch_b8 %0, s[64:65] scope:SCOPE_SE"
               :
               : "v"(thread_id())
               : "s64", "s65");
  schedule_fence();
#endif
}

// Waits out the last matrix instructions of a main loop. Clang measures the distance to them along
// only one of the paths through the branches that follow, which need not be the shortest.
GS_DEVICE void drain_matrix_unit() {
#if defined(__GFX9__)
  schedule_fence();
  asm volatile("s_nop 7\n\ts_nop 7\n\ts_nop 3");
  schedule_fence();
#elif defined(__gfx1250__)
  schedule_fence();
  asm volatile(".rept 8\n\tv_nop\n\t.endr");
  schedule_fence();
#endif
}

// Goes between an MFMA and a use of its result within a main loop. gfx950's longest MFMAs need 20
// wait states, but clang looks back only 19. Clang does not count the one added here.
template <class Accumulators>
GS_DEVICE void add_wait_state([[maybe_unused]] Accumulators& acc) {
#ifdef __gfx950__
  if constexpr (sizeof(Accumulators) == 16 * sizeof(float)) asm volatile("s_nop 0" : "+v"(acc));
#endif
}

// The E8M0 scale 1. gfx950 reads a scale from the wrong bits unless it is in a vector register,
// which clang knows from version 22.
GS_DEVICE int unit_scale() {
  int scale = 127;
#if defined(__gfx950__) && __clang_major__ < 22
  asm("" : "+v"(scale));
#endif
  return scale;
}

}  // namespace gemmsmith
