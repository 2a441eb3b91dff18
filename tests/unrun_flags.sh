#!/usr/bin/env bash
# Prints the flags that leave out a backend that this CPU cannot run: a quarter of a build.
c++ -march=native -dM -E -xc++ /dev/null | grep -c AVX512VL >/dev/null || echo -DNORMKIT_NO_AVX512
