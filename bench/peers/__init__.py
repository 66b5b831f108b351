"""Gets LibTorch and JAX, and builds the side-by-side programs on LibTorch."""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]

# Which BLAS makes LibTorch faster depends on the processor and on the network.
OPENBLAS_BUILD = ["pytorch-cpu=*=cpu_generic*", "libblas=*=*openblas", "libopenblas=*=openmp*", "jax"]
MKL_BUILD = ["pytorch-cpu=*=cpu_mkl*"]
PRETRAINED = ["pytorch-cpu", "onnx", "timm", "transformers<5"]
AVX2_ONLY = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
}


def python_from_conda(folder: Path, packages: list[str]) -> Path:
    python = folder / "bin/python"
    if not python.exists():
        tool = next(filter(None, map(shutil.which, ["micromamba", "mamba", "conda"])), None)
        if not tool:
            sys.exit("error: install micromamba or conda, or name a Python that has torch with --python")
        print(f"Installing {' '.join(packages)} from conda-forge into {folder}", file=sys.stderr)
        create = [tool, "create", "-q", "-y", "-p", str(folder), "--override-channels", "-c", "conda-forge"]
        subprocess.run([*create, "python=3.12", "setuptools", *packages], check=True, stdout=sys.stderr)
    return python


def default_pythons(folder: Path, on_intel: bool) -> list[Path]:
    builds = {"openblas": OPENBLAS_BUILD} | ({"mkl": MKL_BUILD} if on_intel else {})
    return [python_from_conda(folder / name, packages) for name, packages in builds.items()]


def version_of(module: str, python: Path) -> str | None:
    asked = [str(python), "-c", f"import {module}; print({module}.__version__)"]
    return subprocess.run(asked, capture_output=True, text=True).stdout.strip() or None


def build_on_libtorch(source: Path, python: Path, folder: Path) -> Path:
    inputs = [source, *sorted(source.parent.rglob("*.hpp"))]
    key = f"{python} {version_of('torch', python)}".encode() + b"".join(map(Path.read_bytes, inputs))
    binary = folder / f"{source.stem}-libtorch-{hashlib.sha256(key).hexdigest()[:12]}"
    if binary.exists():
        return binary
    print(f"Building {source.name} on the LibTorch of {python}", file=sys.stderr)
    facts = "sys.prefix, torch.__path__[0], int(torch.compiled_with_cxx11_abi())"
    asked = f"import sys, torch; print({facts}, sep='\\n')"
    *places, abi = subprocess.check_output([python, "-c", asked], text=True).splitlines()[-3:]
    flags = [f"-D_GLIBCXX_USE_CXX11_ABI={abi}", f"-I{ROOT}", f"-I{HERE / 'libtorch'}"]
    # A wheel keeps its files in the package. Conda has only links there, from which no dependency is found.
    for place in places:
        flags += [f"-I{place}/include", f"-I{place}/include/torch/csrc/api/include"]
        flags += [f"-L{place}/lib", f"-Wl,-rpath,{place}/lib"]
    folder.mkdir(parents=True, exist_ok=True)
    compiler = [os.environ.get("CXX", "g++"), "-std=c++20", "-O2", "-w"]
    subprocess.run([*compiler, *flags, source, "-o", binary, "-ltorch", "-ltorch_cpu", "-lc10"], check=True)
    return binary


def environment(threads: int, avx2: bool) -> dict[str, str]:
    """A peer at its best: the BLAS kernels that it picks for itself, and a malloc that keeps its pages."""
    variables = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
    variables |= {"MALLOC_MMAP_THRESHOLD_": str(2**30), "MALLOC_TRIM_THRESHOLD_": str(2**31)}
    return variables | {"OMP_NUM_THREADS": str(threads)} | (AVX2_ONLY if avx2 else {})
