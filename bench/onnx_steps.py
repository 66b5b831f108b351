"""Times a training step of pretrained models: imported from ONNX, typed in, and in PyTorch.

Usage: onnx_steps.py BENCH_ONNX_STEPS FOLDER THREADS [MODEL...]. It downloads the models from Hugging Face.
"""

import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor, nn

Inputs = dict[str, Tensor]


def resnet18(path: Path) -> tuple[nn.Module, Inputs]:
    import timm

    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    x = torch.randn(4, 3, 224, 224)
    # Without folding, the file keeps its batch norms.
    torch.onnx.export(model, (x,), path, input_names=["x"], dynamo=False, do_constant_folding=False)
    return model.train(), {"x": x}


def minilm(path: Path) -> tuple[nn.Module, Inputs]:
    from huggingface_hub import hf_hub_download
    from transformers import AutoModel

    shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path)
    model = AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2", add_pooling_layer=False)
    ids = torch.randint(1, 30522, (4, 128))
    mask = (torch.arange(128) < torch.tensor([[128], [120], [100], [90]])).long()
    # The file has no dropout.
    return model.eval(), {"input_ids": ids, "attention_mask": mask, "token_type_ids": torch.zeros_like(ids)}


def time_pytorch(model: nn.Module, inputs: Inputs, labels: Tensor) -> tuple[float, float]:
    """As in onnx_steps.cpp: the median milliseconds of five steps, and the loss of the second of seven."""
    sgd = torch.optim.SGD(model.parameters(), 1e-3, momentum=0.9, fused=True)
    times, losses = [], []
    for _ in range(7):
        start = time.perf_counter()
        sgd.zero_grad()
        output = model(**inputs)
        loss = nn.functional.cross_entropy(output if torch.is_tensor(output) else output[0].mean(1), labels)
        loss.backward()
        sgd.step()
        losses.append(loss.item())
        times.append((time.perf_counter() - start) * 1e3)
    return statistics.median(times[2:]), losses[1]


def main(program: str, folder: str, threads: str, *chosen: str) -> int:
    models = {"resnet18": resnet18, "minilm": minilm}
    if unknown := set(chosen) - set(models):
        sys.exit(f"error: there is no model {unknown.pop()}, only {' and '.join(models)}")
    torch.set_num_threads(int(threads))
    Path(folder).mkdir(parents=True, exist_ok=True)
    agreed = True
    for name in chosen or models:
        torch.manual_seed(0)
        model, inputs = models[name](Path(folder, f"{name}.onnx"))
        labels = torch.randint(384, (4,))
        save_file(model.state_dict(), Path(folder, f"{name}.safetensors"))
        save_file(inputs | {"labels": labels}, Path(folder, f"{name}-batch.safetensors"))
        lines = subprocess.check_output([program, threads, name, folder], text=True).splitlines()
        results = {mode: (float(ms), float(loss)) for mode, ms, loss in map(str.split, lines)}
        peer_ms, peer_loss = results[f"PyTorch {torch.__version__}"] = time_pytorch(model, inputs, labels)
        for mode, (ms, loss) in results.items():
            agreed &= abs(loss - peer_loss) < 1e-3 * peer_loss
            print(
                f"{name:10}{mode:20}{ms:7.1f} ms  {peer_ms / ms:.2f} times PyTorch's speed  loss {loss:.4f}"
            )
    if not agreed:
        print("error: the losses differ", file=sys.stderr)
    return 0 if agreed else 1


if __name__ == "__main__":
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    sys.exit(main(*sys.argv[1:]))
