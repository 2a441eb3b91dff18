#!/usr/bin/env bash
# run.sh PREFIX llama [PROMPT], or run.sh PREFIX pytorch LIBRARY: runs that example with the engines of the
# conda environment PREFIX. LIBRARY is the shared normkit::c. The models come from Hugging Face.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd) prefix=$(realpath -m "$1")
[[ -x $prefix/bin/python && -e $prefix/include/llama.h ]] ||
  { echo "Install these from conda-forge into $prefix: llama.cpp pytorch transformers gguf" >&2; exit 1; }
export HF_HUB_DISABLE_PROGRESS_BARS=1 TRANSFORMERS_VERBOSITY=error

if [[ $2 == pytorch ]]; then
  NORMKIT_LIBRARY=$(realpath "$3") exec "$prefix/bin/python" "$here/in_pytorch.py"
fi
model=$prefix/SmolLM2-135M.gguf
[[ -e $model ]] || "$prefix/bin/python" "$here/to_gguf.py" HuggingFaceTB/SmolLM2-135M "$model"
c++ -std=c++17 -O2 -I"$here/../../include" -idirafter "$prefix/include" "$here/in_llama.cpp" -o "$prefix/in_llama" \
  -rdynamic -L"$prefix/lib" -lllama -lggml-base -ldl -Wl,--allow-shlib-undefined,-rpath,"$prefix/lib"
"$prefix/in_llama" "$model" "${@:3}"
