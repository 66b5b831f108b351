"""Writes ops.safetensors: PyTorch's values and gradients for the expressions in AGREES and its kin."""

import re
from math import inf, nan
from pathlib import Path

import torch
from expressions import REFUSALS, arguments_of, digest, evaluate
from safetensors.torch import save_file
from torch import Tensor

# Inputs are exact in f32, so that both precisions start from the same numbers.
torch.manual_seed(0)
LEAVES = {
    "x": torch.randn(2, 3),
    "y": torch.randn(2, 3),
    "row": torch.randn(3),
    "column": torch.randn(2, 1),
    "scalar": torch.tensor(0.75),
    "none": torch.zeros(0, 3),
    "positive": torch.rand(2, 3) * 2 + 0.25,
    "chances": torch.tensor([[0.25, 0.125, 0.625], [0.5, 0.4375, 0.0625]]),
    "cube": torch.randn(2, 3, 4),
    "matrix": torch.randn(4, 3),
    "kinks": torch.tensor([-30, -6, -3, -1.5, -1, -0.5, 0, 0.5, 1, 2, 2.5, 3, 6, 10, 20, 30]),
    "ties": torch.tensor([[1.0, 0, 1], [-1, 0, 0]]),
    "other_ties": torch.tensor([[1.0, 0, 2], [-1, 0.5, -1]]),
    "images": torch.randn(1, 2, 4, 5),
    "filters": torch.randn(2, 2, 2, 3),
    "biases": torch.randn(2),
}
FIXED = {
    "wild": torch.tensor([-inf, -800, -1, -0.0, 0, 1, 800, inf, nan]),
    "holes": torch.tensor([[0, -inf, 0.5], [-inf, -inf, -inf]]),
    "scales": torch.tensor([0.5, 2, 1.25]),
    "ints": torch.tensor([[-7, 0, 5], [4, -1, 5]]),
    "divisors": torch.tensor([2, -3, 5], dtype=torch.int32),
    "labels": torch.tensor([2, 0]),
    "places": torch.tensor([[2, 0, 2, 1], [1, 1, 0, 2]]),
    "mask": torch.tensor([[True, False, True], [False, False, True]]),
}


def result_and_gradients(expression: str) -> Tensor:
    words = set(re.findall(r"[\w']+", expression))
    leaves = {name: LEAVES[name].double().requires_grad_() for name in sorted(words & LEAVES.keys())}
    fixed = {name: t.double() if t.is_floating_point() else t.clone() for name, t in FIXED.items()}
    result = evaluate(expression, {**leaves, **fixed})
    if not result.requires_grad:
        return digest(result)
    seed = torch.arange(result.numel()).double().cos().reshape(result.shape).to(result.dtype)
    gradients = torch.autograd.grad(result, list(leaves.values()), seed, materialize_grads=True)
    return torch.cat([digest(result), *(gradient.to_dense().flatten() for gradient in gradients)])


def refusal(expression: str) -> Tensor:
    try:
        result_and_gradients(expression)
    except REFUSALS:
        return torch.zeros(0)
    raise ValueError(f"PyTorch does not refuse {expression}")


def main() -> None:
    tensors = {f"leaf {name}": t for name, t in LEAVES.items()}
    tensors |= {f"fixed {name}": t for name, t in FIXED.items()}
    tensors |= {text: result_and_gradients(text) for (text,) in arguments_of("AGREES(?:_EAGERLY)?")}
    tensors |= {text: refusal(text) for (text,) in arguments_of("BOTH_REFUSE")}
    save_file(tensors, Path(__file__).with_suffix(".safetensors"))


if __name__ == "__main__":
    main()
