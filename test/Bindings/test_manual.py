"""Runs the examples of the guides for Python."""

import re
from pathlib import Path

import pytest

import ballast


@pytest.mark.parametrize("name", ["python.md", "training.md"])
def test_examples(tmp_path, monkeypatch, name):
    page = (Path(__file__).parents[2] / "docs" / "guides" / name).read_text()
    blocks = re.findall(r"^```python\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    assert blocks
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in blocks:
        if ballast.has_compiler() or "load_program" not in block:
            exec(block, names)
