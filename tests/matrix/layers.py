#!/usr/bin/env python3
"""Checks that every header includes only from its own layer and those below it."""

import re
import sys
from pathlib import Path

INCLUDE = Path(__file__).parents[2] / "include"

# From the bottom up. A name is a folder under detail/, or a public header.
LAYERS = [
    "base version",
    "error float16 moments",
    "vocabulary view axes options fusions steps",
    "simd",
    "stats",
    "ops",
    "rows",
    "strided",
    "run",
    "call",
    "layer_norm rms_norm group_norm scale_norm",
    "normkit",
    "eigen openmp shards c",
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names.split()}


def level_of(header):
    return LEVEL[re.match(r"normkit/(?:detail/)?(\w+)", header)[1]]


def main():
    headers = [path for path in INCLUDE.rglob("*") if path.is_file()]
    upward = [
        f"{path.relative_to(INCLUDE)} includes {included}"
        for path in headers
        for included in re.findall(r'#include "(.*)"', path.read_text())
        if level_of(included) > level_of(path.relative_to(INCLUDE).as_posix())
    ]
    if upward or not headers:
        sys.exit("\n".join(upward) or "no headers were found")


if __name__ == "__main__":
    main()
