"""Writes optimizers.safetensors: what PyTorch's optimizers, schedules, averages and distributions give."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor, optim
from torch.distributions import Bernoulli, Categorical, Distribution, Normal, kl_divergence
from torch.optim import lr_scheduler, swa_utils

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
    "amsgrad": partial(optim.Adam, lr=0.1, weight_decay=0.1, betas=(0.5, 0.6), maximize=True, amsgrad=True),
    "adamw amsgrad": partial(optim.AdamW, lr=0.1, betas=(0.9, 0.6), amsgrad=True),
    "adadelta": partial(optim.Adadelta, lr=0.5),
}


def warm_cosine(optimizer: optim.Optimizer) -> lr_scheduler.LRScheduler:
    warm_up = lr_scheduler.LinearLR(optimizer, start_factor=1 / 5, total_iters=4)
    return lr_scheduler.SequentialLR(optimizer, [warm_up, lr_scheduler.CosineAnnealingLR(optimizer, 16)], [4])


SCHEDULES: dict[str, Callable[[optim.Optimizer], lr_scheduler.LRScheduler]] = {
    "step": partial(lr_scheduler.StepLR, step_size=3, gamma=0.5),
    "cosine": partial(lr_scheduler.CosineAnnealingLR, T_max=12, eta_min=0.01),
    "linear": lr_scheduler.LinearLR,
    "warm cosine": warm_cosine,
    "one cycle": partial(lr_scheduler.OneCycleLR, max_lr=2, total_steps=STEPS, cycle_momentum=False),
    "three phases": partial(
        lr_scheduler.OneCycleLR,
        max_lr=2,
        total_steps=STEPS,
        pct_start=0.33,
        anneal_strategy="linear",
        cycle_momentum=False,
        three_phase=True,
    ),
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


def plateau_rates(
    make: Callable[[optim.Optimizer], lr_scheduler.ReduceLROnPlateau], scores: Tensor
) -> Tensor:
    optimizer = optim.SGD([torch.zeros(1)], lr=0.3)
    schedule = make(optimizer)
    seen = []
    for score in scores:
        schedule.step(score)
        seen.append(optimizer.param_groups[0]["lr"])
    return torch.tensor(seen)


def rosenbrock(start: Tensor, lr: float, line_search: str | None) -> Tensor:
    """The point, and the calls of the closure so far, after each of four steps."""
    x = start.clone().requires_grad_()
    optimizer = optim.LBFGS([x], lr=lr, max_iter=5, max_eval=9, history_size=4, line_search_fn=line_search)
    calls = torch.zeros(1)

    def closure() -> Tensor:
        calls.add_(1)
        loss = (10 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()
        (x.grad,) = torch.autograd.grad(loss, x)
        return loss.detach()

    seen = []
    for _ in range(4):
        optimizer.step(closure)
        seen.append(torch.cat([x.detach(), calls]))
    return torch.stack(seen)


def average(rows: Tensor, decay: float | None) -> Tensor:
    model = torch.nn.Linear(rows.shape[1], 1, bias=False).requires_grad_(False)
    rule = None if decay is None else swa_utils.get_ema_multi_avg_fn(decay)
    averaged = swa_utils.AveragedModel(model, multi_avg_fn=rule)
    for row in rows:
        model.weight.copy_(row)
        averaged.update_parameters(model)
    return next(averaged.parameters()).detach()


def facts(make: Callable[[Tensor], Distribution], rows: Tensor, value: Tensor) -> Tensor:
    """Log-probabilities, entropies and divergences, then the gradient of their sum."""
    x = rows.clone().requires_grad_()
    p, q = make(x[:4]), make(x[4:8])
    values = torch.cat([part.flatten() for part in (p.log_prob(value), p.entropy(), kl_divergence(p, q))])
    return torch.cat([values.detach(), torch.autograd.grad(values.sum(), x)[0].flatten()])


def distributions(rows: Tensor) -> dict[str, Tensor]:
    classes, coins = torch.tensor([[2, 0, 1, 1], [0, 0, 2, 1]]), (rows[4:] > 0).double()
    return {
        "normal": facts(lambda x: Normal(x, x[0].exp()), rows, rows[4:]),
        "categorical logits": facts(lambda x: Categorical(logits=x), rows, classes),
        "categorical probs": facts(lambda x: Categorical(probs=x * x), rows, classes),
        "bernoulli logits": facts(lambda x: Bernoulli(logits=x), rows, coins),
        "bernoulli probs": facts(lambda x: Bernoulli(probs=x.sigmoid()), rows, coins),
    }


def main() -> None:
    torch.manual_seed(0)
    torch.set_default_dtype(torch.float64)
    start, gradients = torch.randn(19), torch.randn(STEPS, 19)
    tensors = {"start": start, "gradients": gradients}
    tensors |= {name: descend(make, start, gradients) for name, make in OPTIMIZERS.items()}
    tensors |= {name: rates(make) for name, make in SCHEDULES.items()}
    plateau = partial(lr_scheduler.ReduceLROnPlateau, factor=0.5, patience=1)
    scores = gradients[:, 0]
    tensors["plateau"] = plateau_rates(partial(plateau, cooldown=2), scores)
    highest = partial(plateau, mode="max", threshold=0.5, threshold_mode="abs", min_lr=0.01)
    tensors["plateau max"] = plateau_rates(highest, scores)
    tensors["lbfgs"] = rosenbrock(start, 0.2, None)
    tensors |= {f"wolfe {lr}": rosenbrock(start, lr, "strong_wolfe") for lr in (0.01, 1, 30)}
    tensors |= {"ema": average(gradients, 0.8), "swa": average(gradients, None)}
    tensors |= distributions(gradients[:8, :3])
    save_file(tensors, Path(__file__).with_suffix(".safetensors"))


if __name__ == "__main__":
    main()
