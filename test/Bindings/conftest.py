"""Fixtures that several of the tests share."""

import importlib

import pytest

import ballast


@pytest.fixture
def loads(monkeypatch):
    """The functions that stores have compiled."""
    sources, load = [], ballast.Store.load_program

    def note(store, source, **options):
        program = load(store, source, **options)
        sources.extend([source] if program.functions else [])
        return program

    monkeypatch.setattr(ballast.Store, "load_program", note)
    return sources


@pytest.fixture
def traces(monkeypatch):
    """The traces that the front end has finished for `compile`."""
    tracer = pytest.importorskip("ballast.frontend._tracing.tracer").Tracer
    finished, trace = [], tracer.trace

    def note(self):
        finished.append(trace(self))
        return finished[-1]

    monkeypatch.setattr(tracer, "trace", note)
    return finished


@pytest.fixture(params=["borrowed", "lowered"])
def each_way(request, monkeypatch):
    """Runs a test twice. The second time, `frontend.compile` lowers every op, as an export does."""
    if request.param == "lowered":
        monkeypatch.syspath_prepend(request.path.parent / "Inputs/sweep")
        monkeypatch.setattr(
            "ballast.frontend.compile", importlib.import_module("lowered").compile_lowered
        )
    return request.param
