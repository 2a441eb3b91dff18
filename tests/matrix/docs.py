#!/usr/bin/env python3
"""Compiles the C++ shown in the README and under docs/, and checks their links.

A block with a main() is built and run. The others become function bodies beside docs_prelude.hpp,
as does each call in a table row that ends in a percentage.
"""

import re
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
COMPILE = ["g++", "-std=c++17", "-fopenmp", f"-I{ROOT}/include", "-I/usr/include/eigen3"]


def main():
    bodies = []
    with tempfile.TemporaryDirectory() as folder:
        source, program = Path(folder, "docs.cpp"), Path(folder, "program")
        for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
            text = page.read_text()
            prose = re.sub(r"```.*?```", "", text, flags=re.DOTALL)
            for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", prose):
                assert (page.parent / target).exists(), f"{page.name} links to the missing {target}"
            for block in re.findall(r"```c\n(.*?)```", text, re.DOTALL):
                as_c = ["gcc", "-std=c99", f"-I{ROOT}/include", "-fsyntax-only", "-xc", "-"]
                subprocess.run(as_c, input=block, text=True, check=True)
            blocks = re.findall(r"```cpp\n(.*?)```", text, re.DOTALL)
            blocks += [
                f"{call};" for call in re.findall(r"`(nk::[^`]+)`.*% \|$", text, re.MULTILINE)
            ]
            for block in blocks:
                if "int main" in block:
                    source.write_text(block)
                    subprocess.run([*COMPILE, source, "-o", program], check=True)
                    subprocess.run([program], check=True)
                else:
                    body = re.sub(r"^#include .*", "", block, flags=re.MULTILINE)
                    bodies.append(
                        f'#line 1 "{page.name}"\nvoid block{len(bodies)}() {{\n{body}\n}}\n'
                    )
        assert bodies, "no code was found"
        source.write_text(f'#include "{ROOT}/tests/programs/docs_prelude.hpp"\n' + "".join(bodies))
        subprocess.run([*COMPILE, "-fsyntax-only", source], check=True)
    print(f"{len(bodies)} blocks compile")


if __name__ == "__main__":
    main()
