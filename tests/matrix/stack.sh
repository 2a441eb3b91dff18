#!/usr/bin/env bash
# The stack of a dense forward, in the build that promise 5 names.
. "$(dirname "$0")/common.sh"
g++ -std=c++17 -O2 -I"$root/include" "$programs/stack.cpp" -o stack
./stack
