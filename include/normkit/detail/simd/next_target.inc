// Ends a file of kernels: includes it again for the next wider backend, if there is one.

#if NORMKIT_TARGET == NORMKIT_LAST_TARGET
#undef NORMKIT_KERNEL_FILE
#undef NORMKIT_TARGET
#define NORMKIT_TARGET NORMKIT_FIRST_TARGET
#elif NORMKIT_TARGET == 128
#undef NORMKIT_TARGET
#define NORMKIT_TARGET 256
#include NORMKIT_KERNEL_FILE
#else
#undef NORMKIT_TARGET
#define NORMKIT_TARGET 512
#include NORMKIT_KERNEL_FILE
#endif
