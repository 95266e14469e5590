/* BLAS's SGEMM and DGEMM on a simulator, to preload into the reference BLAS's testers. */
#include <gemmsmith/gemmsmith.h>
#include <stdio.h>
#include <stdlib.h>

static void gemm(gemmsmith_dtype type, char transpose_a, char transpose_b, int m, int n, int k,
                 double alpha, const void* a, int lda, const void* b, int ldb, double beta, void* c,
                 int ldc) {
  static gemmsmith_device* device;
  static long calls;
  if ((device == nullptr && gemmsmith_open_simulator("gfx942", nullptr, &device) != GEMMSMITH_OK) ||
      gemmsmith_gemm_ex(device, transpose_a, transpose_b, m, n, k, alpha, a, type, lda, b, type,
                        ldb, beta, c, type, ldc, nullptr) != GEMMSMITH_OK) {
    puts(gemmsmith_last_error());
    exit(1);
  }
  printf("%ld\n", ++calls);
}

#define GEMM(name, Real, type)                                                                    \
  void name(const char* transpose_a, const char* transpose_b, const int* m, const int* n,         \
            const int* k, const Real* alpha, const Real* a, const int* lda, const Real* b,        \
            const int* ldb, const Real* beta, Real* c, const int* ldc) {                          \
    gemm(type, *transpose_a, *transpose_b, *m, *n, *k, *alpha, a, *lda, b, *ldb, *beta, c, *ldc); \
  }

GEMM(sgemm_, float, GEMMSMITH_F32)
GEMM(dgemm_, double, GEMMSMITH_F64)
