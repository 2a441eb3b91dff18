#!/usr/bin/env bash
# same_bits.sh debian|newest COMPILER FLAGS...: that build gives the release's fingerprint.
. "$(dirname "$0")/common.sh"
flags=${dependencies[$1]}
launcher=
if [[ $2 == aarch64-* ]]; then
  flags="$(cross_flags "$([[ $1 == newest ]] && echo "$newest" || echo /usr)") -static"
  launcher=qemu-aarch64
fi
"${@:2}" -std=c++17 -I"$root/include" $flags "$programs/fingerprint.cpp" -o fingerprint
$launcher ./fingerprint | tee output
grep -q "as expected" output
