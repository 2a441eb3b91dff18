// A new user's program, for each way of depending on normkit.
#include <cstdio>
#include <normkit/normkit.hpp>
#ifdef WITH_OPTIONAL_TARGETS
#include <normkit/eigen.hpp>
#include <normkit/openmp.hpp>
#endif

int main() {
  float x[] = {3, 4};
  normkit::ScaleNorm<float>{0}(x, normkit::none, x);
  std::printf("normkit %d.%d.%d gives %.1f %.1f\n", NORMKIT_VERSION_MAJOR, NORMKIT_VERSION_MINOR,
              NORMKIT_VERSION_PATCH, x[0], x[1]);
}
