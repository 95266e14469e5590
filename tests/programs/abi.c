/* What compiled programs rely on. GROWN stands for a later header, with a field `later` at the end
 * of each structure that may grow. */
#include <gemmsmith/gemmsmith.h>
#include <stdio.h>

#define AT(type, field, offset) _Static_assert(offsetof(type, field) == (offset), #field " moved")
_Static_assert(sizeof(gemmsmith_matrix) == 32 && sizeof(gemmsmith_vector) == 32 &&
                   sizeof(gemmsmith_array) == 40 && GEMMSMITH_MAX_INPUTS == 4,
               "these never grow");
_Static_assert(GEMMSMITH_FAILED == 5 && GEMMSMITH_E8M0 == 10 && GEMMSMITH_SWIGLU == 4 &&
                   GEMMSMITH_RAGGED_K == 3,
               "new values go at the end");
AT(gemmsmith_problem, d, 120);
AT(gemmsmith_problem, scale_d, 248);
AT(gemmsmith_problem, inputs, 360);
AT(gemmsmith_call, problems, 24);
AT(gemmsmith_call, alpha, 56);
AT(gemmsmith_call, kernel, 88);
AT(gemmsmith_call, block_n, 108);
AT(gemmsmith_call, source_rows, 128);
AT(gemmsmith_choice, workspace_bytes, 56);
AT(gemmsmith_choice, width, 72);

int main(void) {
  static char workspace[1 << 16];
  uint16_t two = 0x4000; /* bf16 */
  float d[2] = {0, 0};
  gemmsmith_problem problems[2];
  for (int i = 0; i < 2; ++i) {
    const gemmsmith_matrix input = {&two, GEMMSMITH_BF16, GEMMSMITH_ROW_MAJOR, 1, 0};
    problems[i] = (gemmsmith_problem){.m = 1, .n = 1, .k = 1, .a = input, .b = input};
    problems[i].d = (gemmsmith_matrix){d + i, GEMMSMITH_F32, GEMMSMITH_ROW_MAJOR, 1, 0};
  }
  gemmsmith_device* device;
  if (gemmsmith_open_simulator("gfx942", nullptr, &device)) return 1;

  gemmsmith_call call = gemmsmith_default_call(problems);
  gemmsmith_run(device, &call, workspace, sizeof workspace, nullptr);
  gemmsmith_choice choices[3] = {[2] = {.kernel = "untouched"}};
  size_t count = 2;
  gemmsmith_explain(device, &call, choices, &count);
  printf("%g %g, %zu: %.4s %.4s %s\n", d[0], d[1], count, choices[0].kernel, choices[1].kernel,
         choices[2].kernel);

  call.grouping = GEMMSMITH_LIST;
  call.count = 2;
  problems[1].n = -7;
  gemmsmith_run(device, &call, workspace, sizeof workspace, nullptr);
  puts(gemmsmith_last_error());

  /* A call of version 0.2 or earlier began with its problems. */
  const gemmsmith_call old = {.size = (size_t)problems};
  if (gemmsmith_run(device, &old, nullptr, 0, nullptr) == GEMMSMITH_INVALID_ARGUMENT)
    puts(gemmsmith_last_error());
#ifdef GROWN
  problems[1].later = 1;
  if (gemmsmith_run(device, &call, workspace, sizeof workspace, nullptr) == GEMMSMITH_UNSUPPORTED)
    puts(gemmsmith_last_error());
#endif
  gemmsmith_close(device);
  return 0;
}
