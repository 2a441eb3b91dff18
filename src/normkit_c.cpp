// The library normkit::c.
#define NORMKIT_IMPLEMENTATION
#include <normkit/c.h>
