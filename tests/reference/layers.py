"""Writes layers.safetensors: how the modules of layers_test.cpp start and train in PyTorch, and what they
give after loading saved_by_spool.safetensors."""

from pathlib import Path

import torch
from expressions import FOLDER, arguments_of, evaluate
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

STEPS = 20
# Each holds two batches, which the steps take in turn.
torch.manual_seed(0)
INPUTS = {
    "rows": torch.randn(2, 5, 3),
    "signals": torch.randn(2, 2, 2, 6),
    "images": torch.randn(2, 2, 2, 5, 5),
    "sequences": torch.randn(2, 3, 2, 4),
    "ids": torch.randint(6, (2, 3, 4)),
}


def joined(tensors: list[Tensor]) -> Tensor:
    return torch.cat([tensor.detach().flatten().double() for tensor in tensors])


def record(module: nn.Module, call: str, batches: Tensor) -> dict[str, Tensor]:
    found = {f"start.{key}": value.clone() for key, value in module.state_dict().items()}
    module.double()
    batches = batches.double() if batches.is_floating_point() else batches
    optimizer = torch.optim.SGD(module.parameters(), lr=0.05, momentum=0.8)
    losses = []
    for step in range(STEPS):
        optimizer.zero_grad()
        output = evaluate(call, {"m": module, "x": batches[step % 2]}).flatten()
        losses.append(nn.functional.mse_loss(output, torch.arange(len(output)).double().cos()))
        losses[-1].backward()
        optimizer.step()
    found["losses"] = joined(losses)
    found["end"] = joined([value for _, value in sorted(module.state_dict().items())])
    found["evaluated"] = evaluate(call, {"m": module.eval(), "x": batches[0]}).detach().float()
    return found


def main() -> None:
    saved_by_spool = load_file(FOLDER / "saved_by_spool.safetensors")
    tensors = dict(INPUTS)
    for name, inputs, construction, call in arguments_of("add_case"):
        torch.manual_seed(0)
        module = evaluate(construction, {})
        found = record(module, call, INPUTS[inputs])
        prefix = f"{name}/"
        if state := {k.removeprefix(prefix): v for k, v in saved_by_spool.items() if k.startswith(prefix)}:
            module.float().load_state_dict(state, strict=True)
            found["loaded"] = evaluate(call, {"m": module, "x": INPUTS[inputs][0]}).detach()
        tensors |= {prefix + key: value.contiguous() for key, value in found.items()}
    save_file(tensors, Path(__file__).with_suffix(".safetensors"))


if __name__ == "__main__":
    main()
