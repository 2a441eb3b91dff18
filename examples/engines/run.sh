#!/usr/bin/env bash
# run.sh llama|pytorch LIBRARY PREFIX [PROMPT]: runs that example with the shared LIBRARY of normkit::c,
# and with the engines of the conda environment PREFIX. The models come from Hugging Face.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd) library=$(realpath "$2") prefix=$(realpath -m "$3")
[[ -x $prefix/bin/python && -e $prefix/include/llama.h ]] ||
  { echo "Install these from conda-forge into $prefix: llama.cpp pytorch transformers gguf" >&2; exit 1; }
export HF_HUB_DISABLE_PROGRESS_BARS=1 TRANSFORMERS_VERBOSITY=error

if [[ $1 == pytorch ]]; then
  NORMKIT_LIBRARY=$library exec "$prefix/bin/python" "$here/in_pytorch.py"
fi
model=$prefix/../SmolLM2-135M.gguf program=$prefix/../in_llama
[[ -e $model ]] || "$prefix/bin/python" "$here/to_gguf.py" HuggingFaceTB/SmolLM2-135M "$model"
c++ -std=c++17 -O2 -I"$here/../../include" -idirafter "$prefix/include" "$here/in_llama.cpp" "$library" -o "$program" \
  -rdynamic -L"$prefix/lib" -lllama -lggml-base -ldl -Wl,--allow-shlib-undefined,-rpath,"$prefix/lib:${library%/*}"
"$program" "$model" "${@:4}"
