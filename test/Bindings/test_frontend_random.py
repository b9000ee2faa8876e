"""Seeded programs of views, in-place ops and branches, which have to give eager's very values.

To run more: BALLAST_FRONTEND_SEEDS=500 pytest test/Bindings/test_frontend_random.py
"""

import copy
import os
import random

import pytest

import ballast

torch = pytest.importorskip("torch")
pytest.importorskip("torch_mlir")
frontend = pytest.importorskip("ballast.frontend")

pytestmark = pytest.mark.skipif(not ballast.has_compiler(), reason="needs the compiler")


def make_view(rng, x, position):
    """Some are copies, depending on strides."""
    if x.dim() == 0:
        return x[None]
    dim = rng.randrange(x.dim())
    size = x.shape[dim]
    start = rng.randrange(size)
    before = (slice(None),) * dim
    choices = [
        lambda: x.select(dim, rng.randrange(-size, size)),
        lambda: x[(*before, position % size)],
        lambda: x[(*before, slice(start - size, size + 1, rng.randint(1, 2)))],
        lambda: x.narrow(dim, start, rng.randint(1, size - start)),
        lambda: x.transpose(dim, -1),
        lambda: x.permute(rng.sample(range(x.dim()), x.dim())),
        lambda: x.reshape(-1, size),
        lambda: x.flatten(dim),
        lambda: x.contiguous(),
        lambda: x.unsqueeze(dim).squeeze(0),
        lambda: rng.choice(x.split(2, dim)),
        lambda: rng.choice(x.unbind(dim)),
        lambda: x.unfold(dim, min(size, 2), 2),
        lambda: x.diagonal(0, 0, -1) if x.dim() > 1 else x.detach(),
        lambda: x.clone(),
        lambda: x + 1,
    ]
    return rng.choice(choices)()


def update(rng, x, other, position):
    # Eager leaves a write from overlapping memory undefined, hence the copy.
    source = other.flatten().repeat(x.numel() // other.numel() + 1)[: x.numel()].view(x.shape)
    choices = [
        lambda: x.add_(source, alpha=rng.randint(-2, 2)),
        lambda: x.copy_(source),
        lambda: x.sub_(rng.randint(1, 9)),
        lambda: x.neg_(),
        lambda: x.fill_(other.max()),
        lambda: x.clamp_(-20, 20),
        lambda: x.masked_fill_(source > 0, 3),
        lambda: torch.sub(source, position, out=x),
        lambda: torch._foreach_add_([x, other], 1),
    ]
    if x.dim():
        dim = rng.randrange(x.dim())
        index = (position + torch.arange(min(x.shape[dim], 2))) % x.shape[dim]
        part = source.narrow(dim, 0, len(index))
        choices += [
            lambda: x.index_copy_(dim, index, part),
            lambda: x.index_add_(dim, index // 2, part),
            lambda: x.__setitem__((*[slice(None)] * dim, -1 - index), part),
        ]
    rng.choice(choices)()


def branch(is_traced, predicate, if_true, if_false):
    if is_traced:
        return torch.cond(predicate, if_true, if_false)
    return if_true() if predicate else if_false()


def run(seed, tensors, position, steps, is_traced):
    rng, tensors = random.Random(seed), list(tensors)
    for _ in range(steps):
        x, kind = rng.choice(tensors[-4:] + tensors), rng.random()
        if kind < 0.55:
            tensors.append(make_view(rng, x, position))
        elif kind < 0.93 or steps < 4:
            update(rng, x, rng.choice(tensors), position)
        else:
            sides = [
                lambda seed=seed: run(seed, tensors, position, 3, is_traced)[-1].sum()
                for seed in (rng.random(), rng.random())
            ]
            tensors.append(branch(is_traced, x.sum() > 0, *sides))
    return tensors


class RandomProgram(torch.nn.Module):
    def __init__(self, seed):
        super().__init__()
        self.seed, self.is_traced = seed, True
        self.register_buffer("a", torch.randint(-9, 9, (4, 6)))
        self.register_buffer("part", self.a[1:, ::2])
        self.register_buffer("b", torch.randint(-9, 9, (3, 2, 4)).permute(2, 0, 1))

    def forward(self, x, position):
        return run(self.seed, [self.a, self.part, self.b, x], position, 24, self.is_traced)[4:]


@pytest.mark.parametrize("seed", range(int(os.environ.get("BALLAST_FRONTEND_SEEDS", "8"))))
def test_equals_eager(seed, each_way):
    torch.manual_seed(seed)
    model = RandomProgram(seed)
    eager = copy.deepcopy(model)
    eager.is_traced = False
    calls = [(torch.randint(-9, 9, (5, 3)), torch.tensor(at)) for at in range(3)]
    if seed % 2:
        calls = [(x.t(), position) for x, position in calls]
    compiled = frontend.compile(model, calls[0])
    for ours in calls:
        theirs = copy.deepcopy(ours)
        torch.testing.assert_close(
            (compiled(*ours), ours, model.state_dict()),
            (eager(*theirs), theirs, eager.state_dict()),
            rtol=0,
            atol=0,
        )
