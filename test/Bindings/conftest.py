"""Fixtures that several of the tests share."""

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
