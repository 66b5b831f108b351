"""Finds the Python expressions that the C++ tests hold, and packs what PyTorch makes of them."""

import math
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

FOLDER = Path(__file__).parent
# In the order of spool::DType.
DTYPES = [
    torch.float32,
    torch.float64,
    torch.float16,
    torch.bfloat16,
    torch.int8,
    torch.uint8,
    torch.int32,
    torch.int64,
    torch.bool,
]
REFUSALS = (RuntimeError, IndexError, ValueError, AssertionError)


def arguments_of(macro: str) -> Iterator[list[str]]:
    """The string literals with which each use of the macro starts."""
    literal = r'"([^"]*)"\s*'
    for source in sorted(FOLDER.glob("*_test.cpp")):
        for use in re.finditer(
            rf"^ *{macro}\(\s*((?:(?:{literal})+,\s*)+)",
            source.read_text(),
            re.MULTILINE,
        ):
            # The formatter may have cut a long literal into adjacent ones.
            yield re.findall(literal, re.sub(r'"\s+"', "", use[1]))


class Brackets:
    """`at[:, 1]` is what stands between the brackets."""

    def __getitem__(self, indices: Any) -> Any:
        return indices


def put(x: Tensor, indices: Any, value: Tensor | float) -> Tensor:
    """The statement `x[indices] = value`, on a copy."""
    x = x.clone()
    x[indices] = value
    return x


def evaluate(expression: str, variables: Mapping[str, object]) -> Any:
    names = {"torch": torch, "nn": nn, "F": nn.functional, "inf": math.inf, "at": Brackets(), "put": put}
    return eval(expression, {**names, **variables})


def digest(result: Tensor) -> Tensor:
    """Dtype, rank, sizes and values in one f64 vector, which keeps the files' headers short."""
    head = torch.tensor([DTYPES.index(result.dtype), result.dim(), *result.shape], dtype=torch.float64)
    return torch.cat([head, result.detach().flatten().double()])
