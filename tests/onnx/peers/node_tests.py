"""Runs the tests that come with ONNX's package. None may give a wrong result, eagerly or compiled.

Usage: node_tests.py ONNX_RUN_CASES [-v]. With -v it also says why each test that counts was refused.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import ml_dtypes
import numpy as np
import onnxruntime
import safetensors
from safetensors.numpy import save_file

import onnx
from onnx import helper, numpy_helper

DATA = Path(onnx.__file__).parent / "backend/test/data"
SUITES = ["node", "pytorch-converted", "pytorch-operator", "simple"]
LEAST_SHARE = 0.9  # Of the node tests that count.
DTYPES = {"F32": "f4", "F64": "f8", "F16": "f2", "BF16": ml_dtypes.bfloat16, "BOOL": "?"}
DTYPES |= {"I8": "i1", "U8": "u1", "I32": "i4", "I64": "i8"}
TYPE_CODES = {helper.np_dtype_to_tensor_dtype(np.dtype(dtype)) for dtype in DTYPES.values()}
# Parts of the names of operators that Spool leaves out. Their tests run too, but do not count.
LEFT_OUT = [
    "String",
    "Regex",
    "TfIdf",
    "Sequence",
    "Loop",
    "Scan",
    "Bit",
    "DFT",
    "STFT",
    "Window",
    "MelWeight",
]
LEFT_OUT += ["GridSample", "AffineGrid", "NonMaxSuppression", "RoiAlign", "RoiPool"]


def nodes_in(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from nodes_in(attribute.g)


def is_left_out(node: onnx.NodeProto, graph: onnx.GraphProto) -> bool:
    has_windows = "Conv" in node.op_type or ("Pool" in node.op_type and "Global" not in node.op_type)
    if has_windows and len(graph.input[0].type.tensor_type.shape.dim) > 4:
        return True
    return node.op_type != "ReverseSequence" and any(part in node.op_type for part in LEFT_OUT)


def stored(case: Path, kind: str) -> list[np.ndarray]:
    paths = sorted(case.glob(f"test_data_set_0/{kind}_*.pb"), key=lambda path: (len(path.name), path.name))
    return [numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]


def expected_of(case: Path) -> list[np.ndarray]:
    """Four stored results wrap around where ONNX's text says to saturate, so ONNX Runtime stands in."""
    if not re.fullmatch(r"test_qlinearmatmul_.D_int8_float..", case.name):
        return stored(case, "output")
    # It has no kernel for scales of f16, so those are widened.
    model = case.with_name(case.name.replace("float16", "float32")) / "model.onnx"
    session = onnxruntime.InferenceSession(model)
    inputs = [x.astype("f4") if x.dtype == "f2" else x for x in stored(case, "input")]
    return session.run(None, {port.name: x for port, x in zip(session.get_inputs(), inputs, strict=True)})


def difference(path: Path, expected: list[np.ndarray]) -> str:
    """Empty if the file holds what is expected, to the tolerance of ONNX's own runner."""
    found = dict(safetensors.deserialize(path.read_bytes()))
    if len(found) != len(expected):
        return f"{len(found)} outputs"
    for i, wanted in enumerate(expected):
        entry = found[str(i)]
        actual = np.frombuffer(entry["data"], DTYPES[entry["dtype"]]).reshape(entry["shape"])
        if actual.dtype != wanted.dtype or actual.shape != wanted.shape:
            return f"output {i} is {actual.dtype} {actual.shape}, not {wanted.dtype} {wanted.shape}"
        share = {"BF16": 2**-6, "F16": 1e-3, "F32": 1e-3, "F64": 1e-3}.get(entry["dtype"])
        a, b = actual.astype("f8"), wanted.astype("f8")
        if not (np.allclose(a, b, share, 1e-7, True) if share else np.array_equal(actual, wanted)):
            return f"output {i} differs by {np.abs(a - b).max():.3g}"
    return ""


def outcome_of(case: Path, folder: Path) -> tuple[str, str]:
    if not (folder / "outputs.safetensors").exists():
        return "refused", (folder / "refusal.txt").read_text()
    if "bernoulli" in case.name:
        return "random", "what it expects is one draw of NumPy's"
    # A compiled step may refuse a shape that depends on values.
    for path in filter(Path.exists, [folder / "outputs.safetensors", folder / "replayed.safetensors"]):
        if complaint := difference(path, expected_of(case)):
            return "wrong", f"{path.stem}: {complaint}"
    return "passed", ""


def check_suite(program: str, suite: str, scratch: Path, verbose: bool) -> Counter[str]:
    counts_by_case = {}
    for case in sorted((DATA / suite).iterdir()):
        graph = onnx.load(case / "model.onnx").graph
        if not {port.type.tensor_type.elem_type for port in [*graph.input, *graph.output]} <= TYPE_CODES:
            continue
        counts_by_case[case] = not any(is_left_out(node, graph) for node in nodes_in(graph))
        (folder := scratch / case.name).mkdir()
        shutil.copy(case / "model.onnx", folder)
        save_file({str(i): x for i, x in enumerate(stored(case, "input"))}, folder / "inputs.safetensors")
    folders = "".join(f"{scratch / case.name}\n" for case in counts_by_case)
    subprocess.run([program], input=folders, text=True, check=True)

    tally: Counter[str] = Counter()
    for case, counts in counts_by_case.items():
        outcome, reason = outcome_of(case, scratch / case.name)
        tally[outcome if counts or outcome == "wrong" else "left out"] += 1
        if outcome == "wrong" or (verbose and counts and outcome != "passed"):
            print(f"{case.name}: {outcome}: {' '.join(reason.split('model.onnx: ')[-1].split())}")
    print(f"{suite}: {', '.join(f'{count} {outcome}' for outcome, count in tally.most_common())}")
    return tally


def main(program: str, *flags: str) -> int:
    tallies = {}
    for suite in SUITES:
        with tempfile.TemporaryDirectory() as scratch:
            tallies[suite] = check_suite(program, suite, Path(scratch), "-v" in flags)
    share = tallies["node"]["passed"] / (tallies["node"].total() - tallies["node"]["left out"])
    print(f"{share:.1%} of the node tests that count pass")
    return 0 if share >= LEAST_SHARE and not any(tally["wrong"] for tally in tallies.values()) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) > 1 else __doc__)
