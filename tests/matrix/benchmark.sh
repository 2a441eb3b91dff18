#!/usr/bin/env bash
# The benchmark runs its jobs and every peer, keeps Google Benchmark's habits, and can fail.
. "$(dirname "$0")/common.sh"
bench() { "$root/dev" bench --repetitions 1 "$@"; }

sed 's/x\[i\] \* rstd/x[i]/; s/my kernel/wrong/' "$root/bench/own_kernel.cpp" >wrong.cpp
! bench --peers --kernel wrong.cpp --ops rms --dtypes f32 --shapes 8x256 >output 2>&1 || fail "a wrong result passed"
cat output
grep -q "FAILED: wrong is wrong" output
[[ $(grep -c FAILED output) == 1 ]]
for peer in oneDNN PyTorch ggml "ONNX Runtime" OpenVINO torch.compile; do
  grep -q "^- $peer, f32" output || fail "$peer did not run"
done

# With ggml, this also holds Q8_0 and Q8_K against ggml's own quantizers. torch.compile takes seconds for each job.
bench --shapes 8x256 --benchmark_filter=-torch.compile --ops layer,rms,llama,gemma,layer_backward,rms_backward,add_rms,\
gate_rms,gated_add_layer,rms_plus,rms_gate,rms_rope,rms_int8,rms_q8_0,rms_q8_k,rms_read,checks
bench --shapes 2x64x8x8 --benchmark_filter=-torch.compile --ops group_nchw,group_nhwc_silu --caches hot,cold,evicted

small=(--ops=rms --dtypes=f32 --shapes=1x576 "--only=plain loop")
bench "${small[@]}" --benchmark_list_tests | grep "rms/f32/1x576/plain loop"
bench "${small[@]}" --benchmark_repetitions=3 --benchmark_format=json --benchmark_out=file.json >shown.json
for file in file.json shown.json; do
  python3 -c 'import json, sys; print(*(run["name"] for run in json.load(sys.stdin)["benchmarks"]))' <$file |
    grep -q "normkit/real_time_spread"
done
! bench --only nosuch 2>output || fail "an unknown name passed"
grep "plain loop" output
