"""Builds and runs the benchmarks. `./dev bench` calls this."""

import argparse
import os
import platform
import re
import subprocess
import sys
from pathlib import Path

import peers
from results import BASELINE, Results, as_markdown, as_svg

HERE = Path(__file__).resolve().parent
PROGRAMS = sorted(source.stem for source in HERE.glob("*.cpp"))
SIDE_BY_SIDE = ["steps", "kernels", "conv"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./dev bench",
        description="Times steps against LibTorch and JAX, and matrix products against their limit.",
        epilog=f"Programs: {', '.join(PROGRAMS)}. Only {', '.join(SIDE_BY_SIDE)} and onnx_steps have peers.",
    )
    add = parser.add_argument
    add("program", nargs="?", choices=PROGRAMS, metavar="PROGRAM", help="run this program alone")
    add("arguments", nargs="*", metavar="ARG", help="its rows, as in `steps mlp cnn`, or its own arguments")
    add("--threads", type=int, default=1, help="for each library (default: 1)")
    add("--avx2", action="store_true", help="hold Spool and LibTorch to AVX2, and leave JAX out")
    add("--rounds", type=int, default=3, help="how often the libraries take turns (default: 3)")
    add(
        "--python",
        type=Path,
        action="append",
        help="a Python that has torch, and perhaps jax (default: installed from conda-forge into the build "
        "folder); given several, each row counts the fastest",
    )
    add("--svg", type=Path, help="where to draw the table (default: in the build folder)")
    add("--build", type=Path, required=True, help=argparse.SUPPRESS)
    options = parser.parse_intermixed_args()
    if options.threads < 1 or options.rounds < 1:
        parser.error("--threads and --rounds must be at least 1")
    return options


def processor() -> str:
    info = Path("/proc/cpuinfo")
    found = re.search(r"^model name\s*: (.*)", info.read_text(), re.M) if info.exists() else None
    return found[1] if found else platform.machine()


def spool_environment(options: argparse.Namespace) -> dict[str, str]:
    return {
        **os.environ,
        **({"SPOOL_TARGET": "AVX2", "OPENBLAS_CORETYPE": "Haswell"} if options.avx2 else {}),
    }


def compare(program: str, options: argparse.Namespace) -> bool:
    """Prints and draws the table, and tells whether the libraries computed the same results."""
    folder = options.build / "bench"
    pythons = options.python or peers.default_pythons(folder / "peers", "Intel" in processor())
    runs = [("Spool", [folder / f"bench_{program}"], spool_environment(options))]
    peer_environment = peers.environment(options.threads, options.avx2)
    versions = {}
    for python in pythons:
        if not (version := peers.version_of("torch", python)):
            sys.exit(f"error: {python} cannot import torch")
        binary = peers.build_on_libtorch(HERE / f"{program}.cpp", python, folder / "peers")
        runs.append((BASELINE, [binary], peer_environment))
        versions[f"{BASELINE} {version}"] = python
        if program == "steps" and not options.avx2 and (version := peers.version_of("jax", python)):
            runs.append(("JAX", [python, HERE / "peers/jax_steps.py"], peer_environment))
            versions[f"JAX {version}"] = python

    results = Results()
    for turn in range(options.rounds):
        print(f"Round {turn + 1} of {options.rounds}", file=sys.stderr)
        for library, command, environment in runs:
            arguments = [*command, str(options.threads), *options.arguments]
            results.add(library, str(command), subprocess.check_output(arguments, text=True, env=environment))
            if unknown := [row for row in options.arguments if row not in results.rows]:
                sys.exit(f"error: bench/{program}.cpp has no row {unknown[0]}")

    table = results.table()
    threads = "1 thread" if options.threads == 1 else f"{options.threads} threads"
    unit = "training step" if program == "steps" else "call"
    caption = [
        f"Microseconds per {unit}, and speed relative to {BASELINE}.",
        f"{processor()}, {threads}{', AVX2 only' if options.avx2 else ''}; {', '.join(versions)}.",
    ]
    print(*caption, "", as_markdown(table), "", sep="\n", flush=True)
    chart = options.svg or folder / f"{program}.svg"
    chart.write_text(as_svg(table, caption), encoding="utf-8")
    print(f"Drawn in {chart}", file=sys.stderr)
    return all(cell.agrees for cells in table.values() for cell in cells.values())


def time_imported(options: argparse.Namespace) -> bool:
    folder = options.build / "bench"
    python = (options.python or [peers.python_from_conda(folder / "peers/models", peers.PRETRAINED)])[0]
    script = [python, HERE / "onnx_steps.py", folder / "bench_onnx_steps", folder / "models"]
    environment = peers.environment(options.threads, options.avx2)
    environment |= {"SPOOL_TARGET": "AVX2"} if options.avx2 else {}
    return (
        subprocess.run([*script, str(options.threads), *options.arguments], env=environment).returncode == 0
    )


def main() -> int:
    options = parse_arguments()
    programs = [options.program] if options.program else ["steps", "products"]
    subprocess.run([HERE.parent / "dev", "build", *(f"bench_{name}" for name in programs)], check=True)
    agreed = True
    for program in programs:
        if program in SIDE_BY_SIDE:
            agreed &= compare(program, options)
        elif program == "onnx_steps":
            agreed &= time_imported(options)
        else:
            command = [options.build / f"bench/bench_{program}", *options.arguments]
            subprocess.run(command, check=True, env=spool_environment(options))
    return 0 if agreed else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {error}")
