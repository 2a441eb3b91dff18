#!/usr/bin/env bash
# The two levels at which g++ does not clear them by itself.
. "$(dirname "$0")/common.sh"
for level in -O1 -Os; do
  g++ -std=c++17 $level -I"$root/include" "$programs/upper_halves.cpp" -o program
  ./program
done
