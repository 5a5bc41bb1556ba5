"""Checks the given files, or the whole project. Every warning is an error."""

import argparse
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from linting import layering, tidy, type_names
from linting.project import CPP_SUFFIXES, ROOT, llvm_tool, project_files


def succeeds(*command: str | Path) -> bool:
    return subprocess.run(command, cwd=ROOT, check=False).returncode == 0


def check_layering(files: list[Path]) -> bool:
    violations = layering.violations(ROOT, files) + type_names.clashes(ROOT)
    for violation in violations:
        print(violation)
    return not violations


def check_cpp_format(files: list[Path]) -> bool:
    return succeeds(llvm_tool("clang-format"), "--dry-run", "--Werror", *files)


def python_tool(name: str) -> Path:
    subprocess.run(["make", "--silent", "venv"], cwd=ROOT, check=True)
    return ROOT / ".venv" / "bin" / name


def check_ruff(files: list[Path]) -> bool:
    ruff = python_tool("ruff")
    is_clean = succeeds(ruff, "check", "--quiet", *files)
    return succeeds(ruff, "format", "--quiet", "--diff", *files) and is_clean


def check_types(files: list[Path]) -> bool:
    return succeeds(python_tool("mypy"), "--no-error-summary", *files)


def chosen_files(paths: list[Path]) -> list[Path]:
    everything = project_files()
    chosen = set() if paths else set(everything)
    for path in paths:
        found = {file for file in everything if file.is_relative_to(path.resolve())}
        if not found:
            sys.exit(f"lint: {path} is not a file or folder of the project")
        chosen |= found
    return sorted(chosen)


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/lint", description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, metavar="FILE", help="a file or a folder")
    files = chosen_files(parser.parse_args().paths)
    cpp = [file for file in files if file.suffix in CPP_SUFFIXES]
    python = [file for file in files if file.suffix in {".py", ".pyi"}]
    typed = [file for file in python if not file.is_relative_to(ROOT / "tests")]

    checks: list[tuple[str, Callable[[list[Path]], bool], list[Path]]] = [
        ("layering", check_layering, cpp),
        ("clang-format", check_cpp_format, cpp),
        ("ruff", check_ruff, python),
        ("mypy", check_types, typed),
        ("clang-tidy", tidy.check, cpp),
    ]
    all_passed = True
    for name, check, subjects in checks:
        if subjects:
            passed = check(subjects)
            print(f"{name}: {'passed' if passed else 'FAILED'}", flush=True)
            all_passed &= passed
    return 0 if all_passed else 1


if __name__ == "__main__":
    sys.exit(main())
