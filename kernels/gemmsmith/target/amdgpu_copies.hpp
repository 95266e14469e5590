// The builtins of the direct-to-LDS pipelines, for gfx950 and gfx1250.
#pragma once

namespace gemmsmith {

// Returns a run of this lane's column of a block that 16 lanes address; see TransposedTile.
template <class Run, int ElementBytes>
GS_DEVICE Run lds_load_transposed(u32 address);

// Starts to copy a box to LDS rows with `Padding` after each. What lies past `lines` or `bytes`,
// which may be zero or negative, arrives as zeros.
template <int Lines, int LineBytes, int Padding, Caching Policy>
GS_DEVICE void copy_box(u32 target, const char* source, u32 stride, int lines, int bytes);

#if defined(__gfx950__)

template <Caching Policy>
GS_DEVICE void Buffer::copy(u32 start, u32 offset, bool wanted) const {
  __builtin_amdgcn_raw_ptr_buffer_load_lds(resource_, (LdsPointer<void>)u64{start}, 16,
                                           masked(offset, wanted), 0, 0, kPolicyBits<Policy>);
}

// Without `restrict`, the compiler waits for every copy in flight before such a read.
template <int ElementBytes>
GS_DEVICE Vec<u32, 2> read_transposed(LdsPointer<void> __restrict__ source) {
  if constexpr (ElementBytes == 2) {
    return (Vec<u32, 2>)__builtin_amdgcn_ds_read_tr16_b64_v4i16((LdsPointer<Vec<short, 4>>)source);
  } else {
    return (Vec<u32, 2>)__builtin_amdgcn_ds_read_tr8_b64_v2i32((LdsPointer<Vec<int, 2>>)source);
  }
}
template <class Run, int ElementBytes>
GS_DEVICE Run lds_load_transposed(u32 address) {
  return read_transposed<ElementBytes>((LdsPointer<void>)u64{address});
}

// Returns when all but this wave's latest `Pending` copies have landed.
template <int Pending>
GS_DEVICE void wait_for_copies() {
  __builtin_amdgcn_s_waitcnt(0x0F70 | (Pending & 15) | Pending >> 4 << 14);  // vmcnt
}

// A split barrier that leaves copies in flight; a workgroup fence would drain them.
GS_DEVICE void barrier_arrive() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront", "local");
  __builtin_amdgcn_s_waitcnt(0xC07F);  // lgkmcnt(0)
  __builtin_amdgcn_s_barrier();
}
GS_DEVICE void barrier_wait() { __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront", "local"); }

#elif defined(__gfx1250__)

template <class Run, int ElementBytes>
GS_DEVICE Run lds_load_transposed(u32 address) {
  if constexpr (ElementBytes == 2) {
    return (Run)__builtin_amdgcn_ds_load_tr16_b128_v8i16((LdsPointer<Vec<short, 8>>)u64{address});
  } else {
    return (Run)__builtin_amdgcn_ds_load_tr8_b64_v2i32((LdsPointer<Vec<int, 2>>)u64{address});
  }
}

template <int Lines, int LineBytes, int Padding, Caching Policy>
GS_DEVICE void copy_box(u32 target, const char* source, u32 stride, int lines, int bytes) {
  // AMD's emulator takes an extent of zero as no limit, so an empty box copies one zero byte.
  // The hardware is reported to touch a whole line all the same.
  static constexpr char kZeros[LineBytes] = {};
  const bool empty = lines <= 0 || bytes <= 0;
  const auto from = reinterpret_cast<u64>(empty ? kZeros : source);
  const u32 height = empty ? 1 : lines;
  const u32 width = empty ? 1 : bytes;
  constexpr u32 kPadded =
      1U << 20 | (__builtin_ctz(LineBytes) - 3U) << 22 | (Padding / 4 - 1U) << 25;
  // Without this barrier, clang builds the descriptors' constant words once, spills them, and
  // reloads them in the loop.
  const u32 zero = opt_barrier(0);
  const Vec<u32, 4> places{zero | 1, target, static_cast<u32>(from),
                           static_cast<u32>(from >> 32) | 2U << 30};
  // Both extents are under 65536, which leaves their upper halves zero.
  const Vec<u32, 8> shape{zero | (Padding ? kPadded : 0),
                          width << 16,
                          height << 16,
                          zero | LineBytes << 16,
                          zero | Lines,
                          stride,
                          zero,
                          zero};
  // An erratum limits a wave to 11 copies in flight. Clang counts a copy among the vector
  // instructions that must follow a WMMA, so the v_nop supplies a real one. The fences keep a
  // WMMA from coming between the two.
  schedule_fence();
  asm volatile("s_wait_tensorcnt 10\n\tv_nop");
#if __has_builtin(__builtin_amdgcn_tensor_load_to_lds_d2)  // clang 22
  __builtin_amdgcn_tensor_load_to_lds_d2((Vec<int, 4>)places, (Vec<int, 8>)shape,
                                         kPolicyBits<Policy>);
#else  // zeros for the further dimensions select the same instruction
  __builtin_amdgcn_tensor_load_to_lds(places, (Vec<int, 8>)shape, Vec<int, 4>{}, Vec<int, 4>{},
                                      Vec<int, 8>{}, kPolicyBits<Policy>);
#endif
  schedule_fence();
}

template <int Pending>
GS_DEVICE void wait_for_copies() {
  __builtin_amdgcn_s_wait_tensorcnt(Pending);
}

// These use asm because clang 22 hoists a register-bank switch that follows the builtin above the
// preceding instruction, which then uses the wrong registers (LLVM pull request 176206).
GS_DEVICE void barrier_arrive() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup", "local");
  asm volatile("s_barrier_signal -1" ::: "memory");
}
GS_DEVICE void barrier_wait() {
  asm volatile("s_barrier_wait -1" ::: "memory");
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup", "local");
}

#endif

}  // namespace gemmsmith
