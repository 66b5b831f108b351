"""Writes optimizers.safetensors: what PyTorch's optimizers and schedules give."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor, optim
from torch.optim import lr_scheduler

STEPS = 20
OPTIMIZERS: dict[str, Callable[..., optim.Optimizer]] = {
    "sgd": partial(optim.SGD, lr=0.1),
    "sgd decay": partial(optim.SGD, lr=0.01, weight_decay=0.1, maximize=True),
    "sgd dampening": partial(optim.SGD, lr=0.1, momentum=0.9, dampening=0.3),
    "sgd nesterov": partial(optim.SGD, lr=0.1, momentum=0.8, weight_decay=0.1, nesterov=True),
    "adam": optim.Adam,
    "adam options": partial(optim.Adam, lr=0.1, weight_decay=0.1, betas=(0.5, 0.9), eps=1e-2, maximize=True),
    "adamw": partial(optim.AdamW, lr=0.1),
    "rmsprop": optim.RMSprop,
    "rmsprop momentum": partial(optim.RMSprop, alpha=0.9, weight_decay=0.1, momentum=0.5),
    "rmsprop centered": partial(optim.RMSprop, eps=1e-3, centered=True),
    "adagrad": optim.Adagrad,
    "adagrad options": partial(
        optim.Adagrad, lr=0.1, lr_decay=0.2, weight_decay=0.1, initial_accumulator_value=0.5
    ),
}


def warm_cosine(optimizer: optim.Optimizer) -> lr_scheduler.LRScheduler:
    warm_up = lr_scheduler.LinearLR(optimizer, start_factor=1 / 5, total_iters=4)
    return lr_scheduler.SequentialLR(optimizer, [warm_up, lr_scheduler.CosineAnnealingLR(optimizer, 16)], [4])


SCHEDULES: dict[str, Callable[[optim.Optimizer], lr_scheduler.LRScheduler]] = {
    "step": partial(lr_scheduler.StepLR, step_size=3, gamma=0.5),
    "cosine": partial(lr_scheduler.CosineAnnealingLR, T_max=12, eta_min=0.01),
    "linear": lr_scheduler.LinearLR,
    "warm cosine": warm_cosine,
}


def descend(make: Callable[..., optim.Optimizer], start: Tensor, gradients: Tensor) -> Tensor:
    """Two parameters, of which the second has no gradient in every third step."""
    steady, pausing = start.clone(), start.clone()
    optimizer = make([steady, pausing])
    for step, gradient in enumerate(gradients):
        steady.grad = gradient.clone()
        pausing.grad = None if step % 3 == 0 else gradient.clone()
        optimizer.step()
    return torch.stack([steady, pausing])


def rates(make: Callable[[optim.Optimizer], lr_scheduler.LRScheduler]) -> Tensor:
    optimizer = optim.SGD([torch.zeros(1)], lr=0.3)
    schedule = make(optimizer)
    seen = []
    for _ in range(STEPS):
        seen.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        schedule.step()
    return torch.tensor(seen)


def main() -> None:
    torch.manual_seed(0)
    torch.set_default_dtype(torch.float64)
    start, gradients = torch.randn(19), torch.randn(STEPS, 19)
    tensors = {"start": start, "gradients": gradients}
    tensors |= {name: descend(make, start, gradients) for name, make in OPTIMIZERS.items()}
    tensors |= {name: rates(make) for name, make in SCHEDULES.items()}
    save_file(tensors, Path(__file__).with_suffix(".safetensors"))


if __name__ == "__main__":
    main()
