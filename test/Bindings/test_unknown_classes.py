"""Checkpoints with objects of classes that Ballast does not know."""

import argparse
import collections
import dataclasses
import enum
import functools
import io
import logging
import random
import re
import signal
import sys
import types

import numpy as np
import pytest
import torch

import ballast

WEIGHT = torch.arange(3.0)
PROTOCOLS = pytest.mark.parametrize("protocol", [2, 5])


@pytest.fixture
def pose(monkeypatch):
    """Makes a class pickle as if it came from another module."""

    def move(cls, module):
        parts = module.split(".")
        for count in range(1, len(parts) + 1):
            name = ".".join(parts[:count])
            if name not in sys.modules:
                monkeypatch.setitem(sys.modules, name, types.ModuleType(name))
        cls.__module__, cls.__qualname__ = module, cls.__name__
        monkeypatch.setattr(sys.modules[module], cls.__name__, cls, raising=False)
        return cls

    return move


@pytest.fixture
def opened(tmp_path):
    def save_and_open(value, protocol=2, **options):
        torch.save(value, tmp_path / "saved.pt", pickle_protocol=protocol)
        return ballast.open_checkpoint(tmp_path / "saved.pt", **options)

    return save_and_open


@PROTOCOLS
@pytest.mark.filterwarnings("error")
def test_lightning(opened, pose, protocol):
    attribute_dict = pose(type("AttributeDict", (dict,), {}), "lightning.fabric.utilities.data")
    callback = pose(type("ModelCheckpoint", (), {}), "pytorch_lightning.callbacks")
    settings = attribute_dict(lr=0.5, activation=torch.nn.ReLU, inner=attribute_dict(mean=WEIGHT))
    checkpoint = opened(
        {
            "state_dict": collections.OrderedDict(w=WEIGHT),
            "hyper_parameters": settings,
            # Early releases have the class of each callback as its key.
            "callbacks": {callback: {"best_model_score": torch.tensor(0.25)}},
        },
        protocol,
    )
    assert {name: tensor.tolist() for name, tensor in checkpoint.torch().items()} == {
        "callbacks.pytorch_lightning.callbacks.ModelCheckpoint.best_model_score": 0.25,
        "hyper_parameters.inner.mean": [0, 1, 2],
        "state_dict.w": [0, 1, 2],
    }
    assert checkpoint.metadata == {
        "hyper_parameters.activation": "torch.nn.modules.activation.ReLU",
        "hyper_parameters.lr": "0.5",
    }


def test_settings_that_are_no_data_are_left_out(opened):
    generators = [np.random.default_rng(), np.random.RandomState()]
    settings = [np.array(["cat"]), re.compile("a"), logging.getLogger("run"), *generators]
    with pytest.warns(UserWarning, match="left out 5 values|did not run|pickle calls"):
        assert list(opened({"hyper_parameters": settings, "w": WEIGHT}).tensors) == ["w"]


@PROTOCOLS
def test_megatron(opened, pose, protocol):
    by_name, by_value = (
        pose(enum.Enum(name, "first"), "megatron.core.enums") for name in ("ModelType", "Backend")
    )
    # Versions of Python differ in how they pickle an enum.
    by_name.__reduce_ex__ = lambda self, _: (getattr, (by_name, self.name))
    by_value.__reduce_ex__ = lambda self, _: (by_value, (self.value,))
    torch.save({"scale_fwd": WEIGHT}, scales := io.BytesIO())
    state = {
        "args": argparse.Namespace(model=by_name.first, backend=by_value.first, s=signal.SIGTERM),
        "model": {
            "a._extra_state": None,
            "b._extra_state": scales,
            "c._extra_state": io.BytesIO(),
            "d._extra_state": torch.tensor([128, 4], dtype=torch.uint8),
        },
        "rng": [random.getstate(), np.random.get_state(), generator := torch.Generator()],
    }
    with pytest.warns(UserWarning, match=r"calls: 'megatron\.core\.enums\.Backend', ") as caught:
        checkpoint = opened(state, protocol)
    assert len(caught) == 1
    assert {name: bytes(array) for name, array in checkpoint.numpy().items()} == {
        "model.b._extra_state": scales.getvalue(),
        "model.c._extra_state": b"",
        "model.d._extra_state": b"\x80\x04",
        "rng.1.1": bytes(state["rng"][1][1]),
        "rng.2.2": bytes(generator.get_state().numpy()),
    }
    assert checkpoint.metadata["args.model"] == "megatron.core.enums.ModelType.first"
    assert checkpoint.metadata["args.backend"] == "megatron.core.enums.Backend(1)"


@dataclasses.dataclass(eq=False)
class Plain:
    x: object


@dataclasses.dataclass(slots=True)
class Slotted:
    x: object


class Listed(list):
    pass


class Mirrored(dict):
    def __init__(self, **items):
        super().__init__(items)
        vars(self).update(items)


class OwnState(Plain):
    def __getstate__(self):
        return self.x


class Keywords(Plain):
    def __getnewargs_ex__(self):
        return (), {"x": self.x}

    def __getstate__(self):
        return None


class Rebuilt(Plain):
    def __reduce__(self):
        return torch.neg, ([self.x],)


Pair = collections.namedtuple("Pair", "first second")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("value", "name"),
    [
        (Plain(WEIGHT), "x"),
        (Slotted(WEIGHT), "x"),
        (Plain(Plain({"y": WEIGHT})), "x.x.y"),
        (Listed([None, WEIGHT]), "1"),
        (Mirrored(x=WEIGHT), "x"),
        (OwnState(WEIGHT), "0"),
        (Keywords(WEIGHT), "1.x"),
        (Pair(None, WEIGHT), "1"),
    ],
)
def test_the_tensors_of_an_object_are_listed(opened, value, name):
    for root, prefix in ((value, ""), ({"a": value}, "a.")):
        found = opened(root, protocol=4).torch()
        assert list(found) == [prefix + name]
        assert torch.equal(found[prefix + name], WEIGHT)


def test_a_tensor_that_needs_code_is_never_dropped_silently(opened):
    deep = functools.reduce(lambda inner, _: Plain(inner), range(40), WEIGHT)
    keyed = {Plain(1): WEIGHT}
    for value, cause in ((Rebuilt(WEIGHT), "needs"), (deep, "too deeply"), (keyed, "needs")):
        with pytest.raises(ballast.Error, match=f"entry 'a.*{cause}.*skip_unknown=True"):
            opened({"a": value, "w": WEIGHT})
        with pytest.warns(UserWarning, match="skipped entry 'a|did not run"):
            assert list(opened({"a": value, "w": WEIGHT}, skip_unknown=True).tensors) == ["w"]

    (both := Listed([1])).extra = WEIGHT
    with pytest.warns(UserWarning, match=r"skipped entry 'a\.extra'"):
        opened({"a": both})
    with pytest.raises(ballast.Error, match=r"it needs '.*Plain'"):
        opened(Plain(1))


def test_a_call_is_refused_and_not_run(opened, tmp_path):
    class Call:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    with pytest.raises(ballast.Error, match=r"entry 'a': it needs '_?io\.open'"):
        opened({"a": Call(), "w": WEIGHT})
    with pytest.warns(UserWarning, match=r"'_?io\.open'"):
        assert list(opened({"a": Call(), "w": WEIGHT}, skip_unknown=True).tensors) == ["w"]
    assert not (tmp_path / "ran").exists()


def test_objects_that_all_refer_to_each_other(opened):
    nodes = [Plain(None) for _ in range(30)]
    for node in nodes:
        node.x = list(nodes)
    with pytest.warns(UserWarning, match="left out"):
        assert list(opened({"graph": nodes[0], "w": WEIGHT}).tensors) == ["w"]
