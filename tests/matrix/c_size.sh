#!/usr/bin/env bash
# The C interface stays within the 600 KB of code and tables that docs/engines.md names.
. "$(dirname "$0")/common.sh"
g++ -std=c++17 -O2 -I"$root/include" ${dependencies[debian]} -c "$root/src/normkit_c.cpp" -o normkit_c.o
bytes=$(size normkit_c.o | awk 'NR == 2 { print $1 }')
echo "The C interface takes $bytes bytes."
((bytes <= 600000))
