// The C half of host_time.py: gemmsmith_run beside the launch of an empty kernel.
#include <gemmsmith/gemmsmith.h>
#ifdef __HIP__
#include <hip/hip_runtime.h>
#endif

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <vector>

__global__ void empty() {}

gemmsmith_device* device;

void check(gemmsmith_status status) {
  if (status == GEMMSMITH_OK) return;
  std::fprintf(stderr, "%s\n", gemmsmith_last_error());
  std::exit(1);
}

void* allocate(size_t bytes) {
  void* memory = nullptr;
  check(gemmsmith_allocate(device, bytes, &memory));
  return memory;
}

template <class Launch>
double microseconds(Launch launch) {
  constexpr int kCount = 200;
  check(gemmsmith_synchronize(device));
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < kCount; ++i) launch();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
             .count() /
         kCount;
}

double median(std::vector<double> times) {
  std::sort(times.begin(), times.end());
  return times[times.size() / 2];
}

int main(int, char** arguments) {
  check(gemmsmith_open_gpu(0, arguments[1], &device));
  const int m = std::atoi(arguments[2]), n = std::atoi(arguments[3]), k = std::atoi(arguments[4]);
  gemmsmith_problem problem{m, n, k};
  problem.a = {allocate(2 * m * k), GEMMSMITH_BF16, GEMMSMITH_ROW_MAJOR, k};
  problem.b = {allocate(2 * n * k), GEMMSMITH_BF16, GEMMSMITH_COLUMN_MAJOR, k};
  problem.d = {allocate(2 * m * n), GEMMSMITH_BF16, GEMMSMITH_ROW_MAJOR, n};
  const gemmsmith_call call = gemmsmith_default_call(&problem);
  size_t bytes = 0;
  check(gemmsmith_workspace_size(device, &call, &bytes));
  void* workspace = allocate(bytes);

  std::vector<double> ours, bare;
  for (int round = 0; round < 51; ++round) {
    ours.push_back(
        microseconds([&] { check(gemmsmith_run(device, &call, workspace, bytes, nullptr)); }));
    bare.push_back(microseconds([] { empty<<<1, 32>>>(); }));
  }
  std::printf("C, %dx%dx%d: gemmsmith_run %.2f us, an empty kernel %.2f us\n", m, n, k,
              median(ours), median(bare));

  // Selection alone, with the checks of the arguments. Shrinking K makes every shape a new one.
  const auto select = [&] { check(gemmsmith_workspace_size(device, &call, &bytes)); };
  const double repeated = microseconds(select);
  problem.k = problem.a.ld = problem.b.ld = 1 << 14;
  problem.a.data = allocate(2 * m * problem.k);
  problem.b.data = allocate(2 * n * problem.k);
  const double first = microseconds([&] {
    problem.k -= 64;
    select();
  });
  std::printf("C, %dx%d: selection %.2f us, and %.2f us for a new shape\n", m, n, repeated, first);
}
