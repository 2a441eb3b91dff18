#!/usr/bin/env python3
"""Reports what one fp32 LayerNorm call costs to compile, beside including xsimd alone.

Usage: include_cost.py [COMPILER [FLAG...]]
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TURNS = 15
BASELINE = """
#include <xsimd/xsimd.hpp>
#ifdef __x86_64__
#include <immintrin.h>
#endif
"""
ONE_CALL = """
#include <normkit/normkit.hpp>
namespace nk = normkit;
void normalize(const float* x, const float* weight, const float* bias, float* y, int rows, int n) {
  nk::LayerNorm<float>{1e-5}(nk::view(x, {rows, n}), nk::view(weight, {n}), nk::view(bias, {n}),
                             nk::view(y, {rows, n}));
}
"""


def seconds_to_compile(compiler: list[str], source: str, output: Path) -> float:
    include = Path(__file__).resolve().parents[1] / "include"
    command = [
        *compiler,
        "-std=c++17",
        "-O2",
        f"-I{include}",
        "-c",
        "-xc++",
        "-",
        "-o",
        str(output),
    ]
    start = time.perf_counter()
    subprocess.run(command, input=source, text=True, check=True)
    return time.perf_counter() - start


def code_bytes(path: Path) -> int:
    listing = subprocess.run(
        ["size", "-A", path], capture_output=True, text=True, check=True
    ).stdout
    return sum(int(line.split()[1]) for line in listing.splitlines() if line.startswith(".text"))


def main() -> None:
    compiler = sys.argv[1:] or ["c++"]
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "call.o")
        turns = [
            (
                seconds_to_compile(compiler, BASELINE, output),
                seconds_to_compile(compiler, ONE_CALL, output),
            )
            for _ in range(TURNS)
        ]
        size = code_bytes(output)
    baseline = statistics.median(turn[0] for turn in turns)
    call = statistics.median(turn[1] for turn in turns)
    ratio = statistics.median(turn[1] / turn[0] for turn in turns)
    print(f"xsimd and immintrin.h alone: {baseline:.2f} s")
    print(f"one LayerNorm call: {call:.2f} s ({ratio:.2f}x), {size / 1000:.1f} KB of code")


if __name__ == "__main__":
    main()
