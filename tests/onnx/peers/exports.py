"""Puts the files that export_test.cpp left in a folder through ONNX's checker and ONNX Runtime.

Usage: exports.py FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import onnxruntime
from safetensors import safe_open

import onnx


def check(path: Path, tensors: dict[str, np.ndarray]) -> None:
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    outputs = session.run(None, {port.name: tensors[port.name] for port in session.get_inputs()})
    for port, output in zip(session.get_outputs(), outputs, strict=True):
        tolerance = 1e-2 if output.dtype == np.float16 else 1e-4
        np.testing.assert_allclose(output, tensors[port.name], tolerance, tolerance, strict=True)


def main(folder: str) -> int:
    paths = sorted(Path(folder).glob("*.onnx"))
    failures = 0
    for path in paths:
        kept = safe_open(path.with_suffix(".safetensors"), "np")
        try:
            check(path, {name: kept.get_tensor(name) for name in kept.keys()})
        except Exception as fault:
            failures += 1
            print(f"{path.name}, {kept.metadata()['title']}: {' '.join(str(fault).split())[:300]}")
    print(f"{len(paths) - failures} of {len(paths)} exported files pass")
    return 0 if paths and not failures else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
