"""Writes dtypes.safetensors: what PyTorch gives for the expressions of dtypes_test.cpp in each dtype."""

from pathlib import Path

import torch
from expressions import DTYPES, REFUSALS, arguments_of, digest, evaluate
from safetensors.torch import save_file
from torch import Tensor


def in_each_dtype(expression: str) -> Tensor:
    """One digest after another, with -1 for a dtype that PyTorch refuses."""
    digests = []
    for dtype in DTYPES:
        variables = {
            "t": torch.tensor([[0, 1], [3, 2]]).to(dtype),
            "u": torch.tensor([[2, 1], [1, 3]]).to(dtype),
            "v": torch.tensor([2, 1]).to(dtype),
            "index": torch.tensor([1, 0]),
            "pick": torch.tensor([[True, False], [False, True]]),
        }
        try:
            digests.append(digest(evaluate(expression, variables)))
        except REFUSALS:
            digests.append(torch.tensor([-1.0], dtype=torch.float64))
    return torch.cat(digests).float()


def main() -> None:
    tensors = {text: in_each_dtype(text) for (text,) in arguments_of("(?:PROBE|PROMOTES)") if text}
    save_file(tensors, Path(__file__).with_suffix(".safetensors"))


if __name__ == "__main__":
    main()
