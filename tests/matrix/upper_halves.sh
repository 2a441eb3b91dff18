#!/usr/bin/env bash
# The two levels at which g++ does not clear them by itself, and the one at which kernels rely on it.
. "$(dirname "$0")/common.sh"
for flags in -O1 -Os "-O2 -DWITHIN_CALLS"; do
  g++ -std=c++17 $flags $unrun -I"$root/include" "$programs/upper_halves.cpp" -o program
  ./program
done
