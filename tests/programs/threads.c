/* Threads that share two devices, from their first calls on. Each must see its own errors. */
#include <gemmsmith/gemmsmith.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

enum { kThreads = 8, kRounds = 25 };

static gemmsmith_device* devices[2];

static gemmsmith_status gemm(size_t thread, char transpose, int64_t m) {
  alignas(16) uint16_t a[64 * 64] = {0};
  alignas(16) float d[64 * 64];
  return gemmsmith_gemm_ex(devices[thread % 2], transpose, 'N', m, 64, 64, 1, a, GEMMSMITH_BF16, 64,
                           a, GEMMSMITH_BF16, 64, 0, d, GEMMSMITH_F32, 64,
                           /*stream=*/(void*)thread);
}

static void* work(void* number) {
  const size_t thread = (size_t)number;
  char own_error[32];
  snprintf(own_error, sizeof own_error, "sizes -%zux", thread);
  for (int round = 0; round < kRounds; ++round) {
    gemm(thread, 'N', -(int64_t)thread);
    if (gemm(thread, "NT"[round % 2], 1 + round) != GEMMSMITH_OK) return number;
    if (!strstr(gemmsmith_last_error(), own_error)) return number;
  }
  return nullptr;
}

int main(void) {
  for (int i = 0; i < 2; ++i) {
    if (gemmsmith_open_gpu(i, nullptr, &devices[i]) != GEMMSMITH_OK) return 1;
  }
  pthread_t threads[kThreads];
  for (size_t i = 0; i < kThreads; ++i) pthread_create(&threads[i], nullptr, work, (void*)(i + 1));
  int failures = 0;
  for (int i = 0; i < kThreads; ++i) {
    void* failed;
    pthread_join(threads[i], &failed);
    failures += failed != nullptr;
  }
  for (int i = 0; i < 2; ++i) gemmsmith_close(devices[i]);
  return failures;
}
