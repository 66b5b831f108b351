"""Times Spool's readers beside a plain read, pandas and scikit-learn, at two sizes.

Usage: files.py BENCH_FILES FOLDER [FORMAT...]. Sample files (about 700 MB) are made in FOLDER and kept.
"""

import subprocess
import sys
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from safetensors.numpy import save_file
from sklearn.datasets import load_svmlight_file

RANDOM = np.random.default_rng(0)


def make_safetensors(path: Path, scale: int) -> None:
    weights = RANDOM.random((1000, 1250), dtype=np.float32)
    save_file({f"layer{i}": weights for i in range(10 * scale)}, path)


def make_csv(path: Path, scale: int) -> None:
    rows = 20_000
    table = pd.DataFrame(RANDOM.normal(size=(rows, 16)).round(6)).add_prefix("x")
    table["count"] = RANDOM.integers(0, 10_000, rows)
    table["place"] = RANDOM.choice(["north", "south", "east", "west"], rows)
    table["y"] = RANDOM.choice(["yes", "no"], rows)
    header, body = table.to_csv(index=False).split("\n", 1)
    path.write_text(header + "\n" + body * scale)


def make_libsvm(path: Path, scale: int) -> None:
    def row() -> str:
        columns = np.cumsum(RANDOM.integers(1, 2000, 50))
        return "1 " + " ".join(f"{column}:{RANDOM.random():.6f}" for column in columns) + "\n"

    path.write_text("".join(row() for _ in range(4000)) * scale)


def time_spool(program: str, loader: str, path: Path) -> tuple[float, float]:
    seconds, megabytes = subprocess.check_output([program, loader, path]).split()
    return float(seconds), float(megabytes)


def best_of_three(load: Callable[[Path], object]) -> Callable[[Path], float]:
    return lambda path: min(timeit.repeat(lambda: load(path), number=1, repeat=3))


def main(program: str, folder: str, *chosen: str) -> None:
    formats: dict[str, tuple[Callable[[Path, int], None], str, Callable[[Path], float]]] = {
        "safetensors": (make_safetensors, "plain read", lambda path: time_spool(program, "read", path)[0]),
        "csv": (make_csv, "pandas", best_of_three(pd.read_csv)),
        "libsvm": (make_libsvm, "scikit-learn", best_of_three(load_svmlight_file)),
    }
    for name in chosen or formats:
        make, peer, time_peer = formats[name]
        for scale in (1, 10):
            path = Path(folder) / f"sample{scale}.{name}"
            if not path.exists():
                make(path, scale)
            seconds, megabytes = time_spool(program, name, path)
            peer_seconds = time_peer(path)
            print(
                f"{name:12}{path.stat().st_size / 1e6:6.1f} MB  {seconds * 1e3:6.1f} ms  "
                f"peak {megabytes:4.0f} MB  {peer} {peer_seconds * 1e3:.1f} ms  "
                f"ratio {seconds / peer_seconds:.2f}",
                flush=True,
            )


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
