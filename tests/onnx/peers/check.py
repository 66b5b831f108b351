"""Holds imported models against ONNX Runtime and PyTorch, before and after training.

Usage: check.py ONNX_TUNE FOLDER [FAMILY...]. The families are those of models.py; `small` is the default.
The models' files are written to FOLDER, and reused if they are there.
"""

import re
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import onnxruntime
import torch
from models import FAMILIES, Case, Inputs
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

import onnx

# The most by which two results may differ, as a share of the largest value of the one expected.
TOLERANCES = {"outputs": 1e-4, "gradients": 1e-3, "losses": 1e-4, "steps": 1e-2}
TOLERANCES |= dict.fromkeys(["tuned", "exported"], TOLERANCES["outputs"])
Errors = Iterator[tuple[str, float]]


def error(actual: Tensor, expected: Tensor) -> float:
    if actual.shape != expected.shape:
        return torch.inf
    return float(((actual - expected).abs().max() / expected.abs().max().clamp(1e-30)).nan_to_num(torch.inf))


def outputs_of(path: Path, batches: list[Inputs]) -> list[list[Tensor]]:
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    feeds = [{name: x.numpy() for name, x in inputs.items()} for inputs in batches]
    return [[torch.from_numpy(y) for y in session.run(None, feed)] for feed in feeds]


def worst(found: Inputs, when: str, expected: list[list[Tensor]]) -> float:
    return max(error(found[f"{when}.{i}.{k}"], y) for i, ys in enumerate(expected) for k, y in enumerate(ys))


def joined(tensors: Iterator[Tensor]) -> Tensor:
    return torch.cat([tensor.detach().flatten() for tensor in tensors])


def places_in(model: nn.Module, name: str, weight: Tensor) -> Tensor:
    """Where a file's weight lies among the model's. Exporters rename, transpose, join and reorder them."""
    start = 0
    for parameter in model.parameters():
        if parameter.numel() == weight.numel():
            places = torch.arange(weight.numel()).view(parameter.shape)
            for order in (places.flatten(), places.transpose(0, -1).flatten()):
                if torch.allclose(parameter.flatten()[order], weight.flatten(), rtol=1e-4, atol=1e-6):
                    return start + order
        start += parameter.numel()
    values, order = joined(model.parameters()).sort()
    ranks = torch.searchsorted(values, weight.flatten()).clamp(max=start - 1)
    if not values[ranks].equal(weight.flatten()):
        raise AssertionError(f"Spool trains {name}, which is no weight of PyTorch's")
    return order[ranks]


def against_pytorch(case: Case, model: nn.Module, labels: list[Tensor], found: Inputs) -> Errors:
    def loss_on(batch: int) -> Tensor:
        model.zero_grad()
        dtype = next(model.parameters()).dtype
        inputs = [x.to(dtype) if x.is_floating_point() else x for x in case.batches[batch].values()]
        loss = nn.functional.cross_entropy(model(*inputs).flatten(0, -2), labels[batch])
        loss.backward()
        return loss.detach()

    def losses_differ_by() -> float:
        model.train(case.training)
        sgd, errors = torch.optim.SGD(model.parameters(), case.rate), []
        for batch in range(len(labels)):
            errors.append(error(found[f"loss.{batch}"], loss_on(batch)))
            sgd.step()
        return max(errors)

    if case.has_equal_weights:
        yield "losses", losses_differ_by()
        return
    names = [key.removeprefix("weight.") for key in found if key.startswith("weight.")]
    places = torch.cat([places_in(model, name, found[f"weight.{name}"]) for name in names])
    first = joined(model.parameters())
    if not places.bincount(minlength=len(first)).eq(1).all():
        raise AssertionError("Spool does not train each of PyTorch's weights once")

    def spools(kind: str) -> Tensor:
        return joined(found[f"{kind}.{name}"] for name in names)

    def by_weight(actual: Tensor, expected: Tensor) -> float:
        """Each at its own scale, unless that is so small that it holds only rounding, as for a key's bias."""
        sizes = [found[f"weight.{name}"].numel() for name in names]
        floor = 1e-2 * expected.abs().max()
        pairs = zip((actual - expected).split(sizes), expected.split(sizes), strict=True)
        return float(
            torch.stack([gap.abs().max() / own.abs().max().maximum(floor) for gap, own in pairs]).max()
        )

    model.to(torch.float64 if case.in_f64 else torch.float32)
    loss_on(0)
    yield "gradients", by_weight(spools("grad"), joined(each.grad for each in model.parameters())[places])
    yield "losses", losses_differ_by()
    yield (
        "steps",
        by_weight(spools("stepped") - spools("weight"), (joined(model.parameters()) - first)[places]),
    )


def errors_of(case: Case, program: str, path: Path, scratch: Path) -> Errors:
    before = outputs_of(path, case.batches)
    scores = [next(y for y in outputs if y.is_floating_point()) for outputs in before]
    labels = [torch.randint(y.shape[-1], (y.shape[:-1].numel(),)) for y in scores]
    batches = [inputs | {"labels": y} for inputs, y in zip(case.batches, labels, strict=True)]
    tensors = {f"{name}.{i}": x for i, batch in enumerate(batches) for name, x in batch.items()}
    save_file(tensors, scratch / "batches.safetensors")
    how = ["train" if case.training else "eval", "f64" if case.in_f64 else "f32"]
    subprocess.run([program, path, scratch, str(case.rate), *how], check=True)

    found = load_file(scratch / "found.safetensors")
    yield "outputs", worst(found, "before", before)
    if worst(found, "after", before) < 10 * TOLERANCES["tuned"]:
        raise AssertionError("training changed too little to tell")
    kernels = re.findall(r"\w+", safe_open(scratch / "found.safetensors", "pt").metadata()["kernels"])
    if missing := set(case.kernels) - set(kernels):
        raise AssertionError(f"not recognised: {', '.join(missing)}")
    if case.reference:
        yield from against_pytorch(case, case.reference, labels, found)

    onnx.checker.check_model(scratch / "tuned.onnx", full_check=True)
    yield "tuned", worst(found, "after", outputs_of(scratch / "tuned.onnx", case.batches))
    # Only the batch of that file is dynamic, so it gets the first batch again, with its rows repeated.
    onnx.checker.check_model(scratch / "exported.onnx", full_check=True)
    rows = torch.arange(7) % len(scores[0])
    [outputs] = outputs_of(scratch / "exported.onnx", [{k: x[rows] for k, x in case.batches[0].items()}])
    yield "exported", max(error(y, found[f"after.0.{k}"][rows]) for k, y in enumerate(outputs))


def passes(case: Case, program: str, folder: Path) -> bool:
    path = folder / f"{case.name}.onnx"
    if not path.exists():
        case.write(path)
    torch.manual_seed(0)
    print(f"{case.name:38}", end="", flush=True)
    passed = True
    try:
        with tempfile.TemporaryDirectory() as scratch:
            for kind, size in errors_of(case, program, path, Path(scratch)):
                passed &= size <= TOLERANCES[kind]
                print(
                    f"  {kind} {size:.0e}", end="" if size <= TOLERANCES[kind] else " (too large)", flush=True
                )
    except Exception as fault:
        passed = False
        print(f"  failed: {fault}", end="")
    print()
    return passed


def main(program: str, folder: str, *families: str) -> int:
    warnings.simplefilter("ignore")
    Path(folder).mkdir(parents=True, exist_ok=True)
    results = []
    for family in families or ["small"]:
        torch.manual_seed(0)
        results += [passes(case, program, Path(folder)) for case in FAMILIES[family]()]
    print(f"{sum(results)} of {len(results)} models pass")
    return 0 if all(results) else 1


if __name__ == "__main__":
    if len(sys.argv) < 3 or not FAMILIES.keys() >= set(sys.argv[3:]):
        sys.exit(f"{__doc__}They are: {', '.join(FAMILIES)}.")
    sys.exit(main(*sys.argv[1:]))
