"""Compiles a PyTorch module that updates its buffers in place, and compares it with eager."""

import argparse
import copy
from pathlib import Path

import torch
from torch import nn

from ballast import frontend


class Block(nn.Module):  # type: ignore[misc]
    """Normalizes a batch, attends to the batches so far, and subtracts a moving average."""

    def __init__(self, batch: int, width: int, steps: int) -> None:
        super().__init__()
        self.norm = nn.BatchNorm1d(width)
        self.project = nn.Linear(width, 3 * width)
        self.register_buffer("cache", torch.zeros(2, batch, steps, width))
        self.register_buffer("average", torch.zeros(width))

    def forward(self, x: torch.Tensor, position: torch.Tensor) -> torch.Tensor:
        query, key, value = self.project(self.norm(x)).chunk(3, dim=-1)
        keys, values = self.cache
        keys[:, position] = key
        values[:, position] = value
        filled = position + 1
        y = nn.functional.scaled_dot_product_attention(
            query[:, None], keys[:, :filled], values[:, :filled]
        )[:, 0]

        def start() -> torch.Tensor:
            self.average.copy_(y.mean(0))
            return y.clone()

        def decay() -> torch.Tensor:
            self.average.lerp_(y.mean(0), 0.1)
            return y - self.average

        return torch.cond(position == 0, start, decay)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--emit", type=Path, metavar="OUT", help="export the IR")
    options = parser.parse_args()

    torch.manual_seed(0)
    model = Block(batch=4, width=8, steps=5)
    eager, fresh = copy.deepcopy(model), copy.deepcopy(model)
    example = torch.randn(4, 8), torch.tensor(0)
    compiled = frontend.compile(model, example, tags=["fresh"])
    if options.emit:
        options.emit.write_text(frontend.export(model, example, tags=["fresh"]))
    compiled.store.backup("fresh")

    for step in range(5):
        x, position = torch.randn(4, 8), torch.tensor(step)
        with torch.no_grad():
            torch.testing.assert_close(compiled(x, position), eager(x, position))
        torch.testing.assert_close(model.state_dict(), eager.state_dict())
    print(f"{model.norm.num_batches_tracked} steps gave eager's results and buffers")

    compiled.store.restore("fresh")
    torch.testing.assert_close(model.state_dict(), fresh.state_dict(), rtol=0, atol=0)
    print("the restore brought the module's own tensors back")


if __name__ == "__main__":
    main()
