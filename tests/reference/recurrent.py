"""Writes recurrent.safetensors: results, gradients and a training run of PyTorch's recurrent layers."""

from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence, pad_packed_sequence


def record(
    layer: nn.Module,
    x_shape: tuple[int, ...],
    state_shape: tuple[int, ...] | None,
    lengths: list[int] | None = None,
) -> dict[str, Tensor]:
    has_c = isinstance(layer, nn.LSTM | nn.LSTMCell)
    inputs = {"x": torch.randn(x_shape, requires_grad=True)}
    if state_shape is not None:
        inputs |= {name: torch.randn(state_shape, requires_grad=True) for name in ("hc" if has_c else "h")}

    def results() -> Tensor:
        """All that the layer returns, flattened and joined."""
        x, *state = inputs.values()
        batch_first = getattr(layer, "batch_first", False)
        given = x if lengths is None else pack_padded_sequence(x, lengths, batch_first, enforce_sorted=False)
        pending = [layer(given, tuple(state)) if len(state) == 2 else layer(given, *state)]
        flat = []
        while pending:
            part = pending.pop(0)
            if isinstance(part, PackedSequence):
                part, _ = pad_packed_sequence(part, batch_first, total_length=x_shape[int(batch_first)])
            if isinstance(part, tuple):
                pending += part
            else:
                flat.append(part.flatten())
        return torch.cat(flat)

    tensors = {f"input.{name}": value for name, value in inputs.items()}
    tensors |= {f"weights.{name}": value.clone() for name, value in layer.state_dict().items()}
    if lengths is not None:
        tensors["lengths"] = torch.tensor(lengths)
    tensors["results"] = results()
    leaves = inputs | dict(layer.named_parameters())
    gradients = torch.autograd.grad(tensors["results"].exp().mean(), list(leaves.values()))
    tensors |= {f"grad.{name}": gradient.clone() for name, gradient in zip(leaves, gradients, strict=True)}

    optimizer = torch.optim.Adam(layer.parameters(), lr=0.02)
    losses = []
    for _ in range(20):
        optimizer.zero_grad()
        losses.append(results().exp().mean())
        losses[-1].backward()
        optimizer.step()
    return tensors | {"losses": torch.stack(losses)}


def main() -> None:
    torch.manual_seed(0)
    torch.set_default_dtype(torch.float64)
    cases = {
        "lstm": record(nn.LSTM(2, 3), (4, 2, 2), None),
        "lstm deep": record(
            nn.LSTM(3, 2, num_layers=2, batch_first=True, bidirectional=True), (3, 5, 3), (4, 3, 2)
        ),
        "lstm unbatched": record(nn.LSTM(2, 3, bias=False, batch_first=True), (4, 2), (1, 3)),
        "gru": record(nn.GRU(2, 3, batch_first=True), (2, 4, 2), None),
        "gru deep": record(nn.GRU(3, 2, num_layers=2, bidirectional=True), (5, 3, 3), (4, 3, 2)),
        "lstm cell": record(nn.LSTMCell(2, 3), (5, 2), (5, 3)),
        "gru cell": record(nn.GRUCell(2, 3), (2,), (3,)),
        "lstm padded": record(
            nn.LSTM(3, 2, num_layers=2, batch_first=True, bidirectional=True), (3, 5, 3), (4, 3, 2), [2, 5, 1]
        ),
        "gru padded": record(nn.GRU(2, 3, bidirectional=True), (5, 3, 2), (2, 3, 3), [4, 1, 3]),
        "rnn": record(nn.RNN(2, 3, bias=False, batch_first=True), (2, 4, 2), None),
        "rnn padded": record(
            nn.RNN(3, 2, num_layers=2, nonlinearity="relu", bidirectional=True),
            (4, 3, 3),
            (4, 3, 2),
            [4, 2, 3],
        ),
    }
    tensors = {
        f"{case}/{name}": value.detach().contiguous()
        for case, named in cases.items()
        for name, value in named.items()
    }
    save_file(tensors, Path(__file__).with_suffix(".safetensors"))


if __name__ == "__main__":
    main()
