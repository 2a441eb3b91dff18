/* normkit from C99: a residual add and Llama's RMSNorm in one call, split between two workers as
 * ggml would split it, and then a call that is refused.
 *
 *   ./dev example c
 *   cc plain_c.c $(pkg-config --cflags --libs normkit-c)   # once normkit is installed
 */
#include <normkit/c.h>
#include <stdio.h>

enum { tokens = 2, hidden = 4, workers = 2 };

int main(void) {
  const float x[tokens * hidden] = {1, 2, 3, 4, 1e30F, -1e30F, 1e30F, -1e30F};
  const float weight[hidden] = {1, 1, 2, 2};
  float stream[tokens * hidden] = {1, 0, -1, -2}, y[tokens * hidden];

  normkit_add add = {0};
  add.residual = add.sum = normkit_rows(NORMKIT_F32, stream, tokens, hidden);

  normkit_forward_args args = {0};
  args.norm = NORMKIT_RMS;
  args.epsilon = 1e-5;
  args.round_before_weight = 1;
  args.x = normkit_rows(NORMKIT_F32, x, tokens, hidden);
  args.weight = normkit_rows(NORMKIT_F32, weight, 1, hidden);
  args.y = normkit_rows(NORMKIT_F32, y, tokens, hidden);
  args.add = &add;

  /* In an engine, each of its threads makes one of these calls. */
  for (args.nth = workers; args.ith < workers; ++args.ith) {
    if (normkit_forward(&args) != NORMKIT_OK) return puts(normkit_last_error()), 1;
  }
  printf("On %s, y is", normkit_backend());
  for (int i = 0; i < tokens * hidden; ++i) printf(" %.2f", (double)y[i]);

  args.ith = 0;
  args.weight = normkit_rows(NORMKIT_F32, weight, 1, hidden - 1);
  if (normkit_forward(&args) == NORMKIT_OK) return 1;
  printf("\nRefused: %s\n", normkit_last_error());
  return 0;
}
