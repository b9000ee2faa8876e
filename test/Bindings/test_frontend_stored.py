"""A checkpoint of a compiled step from an earlier release still loads, with its Python state."""

from pathlib import Path

import pytest

import ballast

torch = pytest.importorskip("torch")
frontend = pytest.importorskip("ballast.frontend")

pytestmark = pytest.mark.skipif(not ballast.has_compiler(), reason="needs the compiler")

# `Trainer` saved this after two steps, with a backup after the first. It never changes again.
FROZEN = Path(__file__).parent / "Inputs/version1/trainer.safetensors"


class Trainer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.tensor([1.0, 2.0]))
        self.optimizer = torch.optim.SGD([self.weight], lr=0.25, momentum=0.5)
        self.steps = 0

    def forward(self):
        self.weight.square().sum().backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.steps += 1

    def describe(self):
        momentum = self.optimizer.state[self.weight]["momentum_buffer"]
        return self.steps, self.weight.tolist(), momentum.tolist()


def test_version_1_loads_into_a_new_trainer():
    trainer = Trainer()
    compiled = frontend.compile(trainer, tags=["first"])
    compiled.store.load(FROZEN)
    assert trainer.describe() == (2, [0, 0], [2, 4])
    compiled()
    assert trainer.describe() == (3, [-0.25, -0.5], [1, 2])
    compiled.store.restore("first")
    assert trainer.describe() == (1, [0.5, 1], [2, 4])


def test_a_class_may_have_moved_but_not_be_another():
    moved = type("Trainer", (Trainer,), {"__module__": "__main__"})()
    frontend.compile(moved).store.load(FROZEN)
    assert moved.steps == 2
    other = type("Other", (Trainer,), {})()
    with pytest.raises(ballast.Error, match=r"is for a .*Trainer at 'the root', but .*Other"):
        frontend.compile(other).store.load(FROZEN)
    assert (other.steps, other.weight.tolist()) == (0, [1, 2])


@pytest.mark.parametrize(
    ("text", "message"),
    [("[2, {}]", "has version 2"), ("[1, 2]", "is damaged"), ("[" * 10**5, "is damaged")],
    ids=["newer", "short", "deep"],
)
def test_python_state_that_cannot_be_read_changes_nothing(text, message, tmp_path):
    trainer, path = Trainer(), tmp_path / "bad.safetensors"
    ballast.save({"weight": torch.zeros(2)}, path, metadata={"ballast.frontend.state": text})
    with pytest.raises(ballast.Error, match=message):
        frontend.compile(trainer).store.load(path)
    assert (trainer.steps, trainer.weight.tolist()) == (0, [1, 2])
