#!/usr/bin/env python3
"""What bf16 costs beside fp32 on NEON: qemu traces one token, and llvm-mca times the trace."""

import re
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
MOST_INSTRUCTIONS = 1.8
HAS_ADDRESS = re.compile(r"(b|bl|blr|br|b\.\w+|cbn?z|tbn?z|ret|adrp)\b")


def output(*command, given=None):
    return subprocess.run(
        command, input=given, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def traces(folder, architecture):
    program, log = folder / "program", folder / "log"
    source = ROOT / "tests/programs/one_token.cpp"
    flags = [
        "-std=c++17",
        "-O2",
        f"-march={architecture}",
        f"-I{ROOT}/include",
        f"-isystem{folder}",
    ]
    output("aarch64-linux-gnu-g++", *flags, "-static", source, "-o", program)
    listing = output("aarch64-linux-gnu-objdump", "-d", "--no-show-raw-insn", program)
    lines = re.findall(r"^ *([0-9a-f]+):\t(.*)", listing, re.MULTILINE)
    code = {int(address, 16): text for address, text in lines}
    mark = int(re.search(r"([0-9a-f]+) <mark>:", listing)[1], 16)
    output("qemu-aarch64", "-singlestep", "-d", "exec,nochain", "-D", log, program)
    executed = [int(pc, 16) for pc in re.findall(r"\[[0-9a-f]+/([0-9a-f]+)/", log.read_text())]
    marks = [k for k, pc in enumerate(executed) if pc == mark]
    return [[code[pc] for pc in executed[marks[k] : marks[k + 1]]] for k in (0, 2)]


def cycles(trace):
    straight = "\n".join(line for line in trace if not HAS_ADDRESS.match(line))
    flags = [
        "-mtriple=aarch64",
        "-mcpu=neoverse-v2",
        "-iterations=1",
        "-all-views=0",
        "-summary-view",
    ]
    return int(re.search(r"Total Cycles: +(\d+)", output("llvm-mca-19", *flags, given=straight))[1])


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "xsimd").symlink_to("/usr/include/xsimd")
        for architecture in ("armv8-a", "armv8.6-a"):
            fp32, bf16 = traces(folder, architecture)
            ratio = len(bf16) / len(fp32)
            print(
                f"{architecture}: {len(bf16)} instructions over {len(fp32)} is {ratio:.2f}",
                end=", ",
            )
            print(f"and {cycles(bf16)} cycles over {cycles(fp32)}")
            assert ratio < MOST_INSTRUCTIONS
            assert any("bfcvtn" in line for line in bf16) == (architecture == "armv8.6-a")


if __name__ == "__main__":
    main()
