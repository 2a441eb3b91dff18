#!/usr/bin/env bash
# mixed_units.sh COMPILER LEVEL: units with different flags share no function.
. "$(dirname "$0")/common.sh"
compile() { "$1" -std=c++17 "$2" -I"$root/include" -c "$programs/mixed_units.cpp" "${@:3}"; }
compile "$@" -o baseline.o
compile "$@" -DUNIT=avx_unit -mavx -DNORMKIT_NO_RUNTIME_DISPATCH -o other1.o
compile "$@" -DUNIT=avx2_unit -march=haswell -o other2.o
compile "$@" -DUNIT=avx512_unit -march=skylake-avx512 -o other3.o
compile "$@" -DUNIT=no_exceptions_unit -fno-exceptions -o other4.o
for order in "baseline.o other?.o" "other?.o baseline.o"; do
  "$1" $order -o program
  qemu-x86_64 -cpu Nehalem ./program || fail "linked as $order"
  ./program
done
