"""Small training runs for the tests of `TensorBackuper.of`, and ways to compare their state."""

import copy
import random

import numpy
import torch

OPTIMIZERS = {
    "adamw": lambda x: torch.optim.AdamW(x, lr=0.01),
    "fused": lambda x: torch.optim.AdamW(x, lr=0.01, fused=True),
    "sgd": lambda x: torch.optim.SGD(x, lr=0.01, momentum=0.9),
    "nadam": lambda x: torch.optim.NAdam(x, lr=0.01),
    "adafactor": lambda x: torch.optim.Adafactor(x, lr=0.01),
    "tensor rate": lambda x: torch.optim.Adam(x, lr=torch.tensor(0.01)),
}


class Loader:
    """Shuffles its samples for each epoch, with a generator of its own."""

    def __init__(self, samples):
        self.samples = samples
        self.generator = torch.Generator().manual_seed(5)
        self.order, self.last = [], None

    def __next__(self):
        if not self.order:
            self.order = torch.randperm(len(self.samples), generator=self.generator).tolist()
        self.last = self.samples[self.order.pop()]
        return self.last

    def state_dict(self):
        return {"order": self.order, "last": self.last, "generator": self.generator.get_state()}

    def load_state_dict(self, state):
        self.order, self.last = state["order"], state["last"]
        self.generator.set_state(state["generator"])


class ExtraLinear(torch.nn.Linear):
    """A layer whose `state_dict` has `extra` as its `_extra_state`."""

    extra = None

    def get_extra_state(self):
        return self.extra

    def set_extra_state(self, state):
        self.extra = state


def make_run(optimizer="adamw", seed=0, dtype=torch.float32):
    torch.manual_seed(seed)
    random.seed(seed)
    model = torch.nn.Sequential(
        torch.nn.Linear(6, 8), torch.nn.BatchNorm1d(8), torch.nn.Dropout(0.3), torch.nn.Linear(8, 6)
    ).to(dtype)
    stepper = OPTIMIZERS[optimizer](model.parameters())
    return {
        "model": model,
        "optimizer": stepper,
        "scheduler": torch.optim.lr_scheduler.MultiStepLR(stepper, [2, 4, 7], 0.5),
        "scaler": torch.amp.GradScaler("cpu", growth_interval=3, enabled=dtype == torch.float32),
        "loader": Loader(torch.arange(120).view(5, 4, 6).sin().to(dtype)),
        "rng": torch.default_generator,
        "noise": [random, numpy.random.default_rng(seed)],
        "step": 0,
        "losses": [],
    }


def step(run, factor=1.0):
    """A `factor` of NaN spoils the gradients. They reach the weights despite the scaler."""
    inputs = next(run["loader"]) + run["noise"][0].random() + run["noise"][1].random()
    loss = (run["model"](inputs) * factor).square().mean()
    run["scaler"].scale(loss).backward()
    run["scaler"].step(run["optimizer"])
    run["scaler"].update()
    if factor != 1.0:
        run["optimizer"].step()
    run["optimizer"].zero_grad()
    run["scheduler"].step()
    run["step"] += 1
    run["losses"].append(loss.item())


def state_of(run):
    """A deep copy that Ballast has no part in."""
    state = {key: x.state_dict() if hasattr(x, "state_dict") else x for key, x in run.items()}
    state["rng"] = torch.get_rng_state()
    state["noise"] = [random.getstate(), run["noise"][1].bit_generator.state]
    return copy.deepcopy(state)


def assert_same(left, right, path=""):
    """Types, nesting, order and bits."""
    assert type(left) is type(right), path
    if isinstance(left, torch.Tensor):
        assert (left.dtype, left.shape, left.layout) == (right.dtype, right.shape, right.layout), (
            path
        )
        left, right = (
            x.detach().to_dense().flatten().clone().view(torch.uint8) for x in (left, right)
        )
        assert torch.equal(left, right), path
    elif isinstance(left, numpy.ndarray):
        assert (left.dtype, left.shape, left.tolist()) == (right.dtype, right.shape, right.tolist())
    elif isinstance(left, dict):
        assert list(left) == list(right), path
        for key in left:
            assert_same(left[key], right[key], f"{path}.{key}")
    elif isinstance(left, list | tuple):
        assert len(left) == len(right), path
        for index, pair in enumerate(zip(left, right, strict=True)):
            assert_same(*pair, f"{path}.{index}")
    else:
        assert left == right or repr(left) == repr(right) == "nan", path


def drift(tensors, share, generator):
    """Moves a share of the bf16 elements by one unit in the last place."""
    for tensor in tensors:
        bits = tensor.detach().view(torch.int16)
        bits += torch.rand(bits.shape, generator=generator) < share


def size_of(folder):
    return sum(file.stat().st_size for file in folder.iterdir())
