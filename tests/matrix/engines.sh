#!/usr/bin/env bash
# engines.sh LIBRARY: the examples with real models. Each fails where its results leave the engine's own.
. "$(dirname "$0")/common.sh"
"$root/examples/engines/run.sh" "$root/build/peers" llama | tee output
grep -q "Both give the same 16 tokens" output
OMP_NUM_THREADS=1 "$root/examples/engines/run.sh" "$root/build/peers" pytorch "$1"
