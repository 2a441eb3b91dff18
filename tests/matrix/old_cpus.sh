#!/usr/bin/env bash
# old_cpus.sh TESTS: the plain -O2 binary picks a backend that older CPUs have, and is accurate there.
. "$(dirname "$0")/common.sh"
export NORMKIT_TEST_CASES=100
for pair in Nehalem:sse2 IvyBridge:sse2 Haswell:avx2; do
  filter='Cases.*'
  [[ $pair != Nehalem:* ]] || filter+=':Properties.*:RealActivations.*:Accuracy.HostileRowsSideBySide'
  qemu-x86_64 -cpu "${pair%:*}" "$1" --gtest_brief=1 --gtest_filter="$filter" 2>/dev/null | tee output
  grep -q "Backend: ${pair#*:}" output
done
