"""Times the training steps of steps.cpp in PyTorch, and prints both libraries' figures as one table.

Usage: beside_pytorch.py PATH_OF_bench_cuda_steps
Both sides compute in f32 without TF32, start from the same numbers, and read the loss after every step.
"""

import itertools
import math
import statistics
import subprocess
import sys
import time
from collections.abc import Callable

import torch
from torch.nn import functional

Step = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]
Timing = tuple[float, float]  # Microseconds per step, and how far ten steps lowered the loss.

NETWORKS = {  # Batch, widths, and whether the optimizer is Adam.
    "tiny": (16, [16, 32, 32, 4], True),
    "mlp": (64, [784, 256, 128, 10], True),
    "wide": (256, [1024, 1024, 1024, 10], False),
}


def microseconds(call: Callable[[], float]) -> float:
    """The median over five stretches of at least 100 ms, as in bench/timing.hpp."""

    def stretch(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            call()
        return time.perf_counter() - start

    calls = 1
    while stretch(calls) < 0.1:
        calls *= 2
    return statistics.median(stretch(calls) for _ in range(5)) / calls * 1e6


def as_graph(step: Step, x: torch.Tensor, y: torch.Tensor) -> Step:
    fixed_x, fixed_y = x.clone(), y.clone()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        loss = step(fixed_x, fixed_y)

    def replay(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        fixed_x.copy_(x)
        fixed_y.copy_(y)
        graph.replay()
        return loss

    return replay


def time_steps(name: str, graphed: bool, fused: bool) -> Timing:
    batch, widths, uses_adam = NETWORKS[name]
    draws = itertools.count(1)

    def numbers(*shape: int) -> torch.Tensor:
        prime = 1_000_003
        i = torch.arange(math.prod(shape)) + 7919 * next(draws)
        return (i * i % prime * i % prime / prime).reshape(shape).cuda()

    parameters = [
        ((numbers(*shape) * 2 - 1) / math.sqrt(size)).requires_grad_()
        for size, out in itertools.pairwise(widths)
        for shape in [(out, size), (out,)]
    ]
    data = [(numbers(batch, widths[0]) * 2 - 1, (numbers(batch) * widths[-1]).long()) for _ in range(16)]
    optimizer = (
        torch.optim.Adam(parameters, lr=1e-3, fused=fused or None, capturable=graphed)
        if uses_adam
        else torch.optim.SGD(parameters, lr=0.02, momentum=0.9, fused=fused or None)
    )

    def eager(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        optimizer.zero_grad()
        for i in range(0, len(parameters), 2):
            x = functional.linear(x.relu() if i else x, parameters[i], parameters[i + 1])
        loss = functional.cross_entropy(x, y)
        loss.backward()
        optimizer.step()
        return loss.detach()

    # A capture needs the optimizer's state to exist, so the first step is eager either way.
    first = eager(*data[0]).item()
    step = as_graph(eager, *data[0]) if graphed else eager
    fall = first - [step(*data[0]).item() for _ in range(10)][-1]
    turns = itertools.cycle([(data[i % 16][0], data[i % 15][1]) for i in range(240)])
    return microseconds(lambda: step(*next(turns)).item()), fall


def main() -> None:
    torch.set_float32_matmul_precision("highest")
    lines = subprocess.run([sys.argv[1]], check=True, capture_output=True, text=True).stdout.splitlines()
    spool = {(name, mode): (float(us), float(fall)) for name, mode, us, fall in map(str.split, lines)}
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}; microseconds per step")
    print("PyTorch has the faster of its default and its fused optimizer; the other is in brackets.\n")
    print("| network | Spool eager | Spool compiled | PyTorch eager | PyTorch graph ", end="")
    print("| gain on eager | gain on graph |")
    print("|---" * 7 + "|")
    for name in NETWORKS:
        ours = [spool[name, "eager"], spool[name, "compiled"]]
        theirs = [
            sorted(time_steps(name, graphed, fused) for fused in (False, True)) for graphed in (False, True)
        ]
        falls = [fall for _, fall in ours + theirs[0] + theirs[1]]
        if not all(math.isclose(fall, falls[0], rel_tol=5e-3) for fall in falls):
            sys.exit(f"{name}: the losses fell by different amounts, so the steps differ: {falls}")
        cells = [f"{us:.1f}" for us, _ in ours]
        cells += [f"{best[0]:.1f} ({other[0]:.1f})" for best, other in theirs]
        cells += [f"{best[0] / ours[1][0]:.2f}" for best, _ in theirs]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
