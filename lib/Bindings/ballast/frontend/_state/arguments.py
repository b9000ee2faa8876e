"""Names the arguments of a call, and tells the objects among them from the plain data.

Tensors and numbers, also in lists, dictionaries and tuples, are plain data: they become arguments
of the program. Any other object, such as a cache, is state: its tensors become parameters.
"""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils import _pytree as pytree

from ballast._error import Error
from ballast.frontend._state.holders import CONTAINERS


def is_object(value: Any) -> bool:
    return not isinstance(value, CONTAINERS) and type(value) not in pytree.SUPPORTED_NODES


@dataclass(frozen=True, eq=False)
class _Form:
    """Names the arguments of the calls that have certain positions and keywords."""

    # Each name in the order of the signature, with its position, its keyword, or a slice.
    sources: dict[str, int | str | slice]
    # The names of the positional arguments, of the tuple with any more, and of each keyword.
    positional: list[str]
    rest: str | None
    keywords: dict[str, str]


class Arguments:
    """The arguments of a call. `named` has them by name, in the order of the signature."""

    def __init__(self, form: _Form, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        self.form = form
        self.named = {
            name: kwargs[source] if isinstance(source, str) else args[source]
            for name, source in form.sources.items()
        }

    def pass_to(self, function: Any) -> Any:
        """Calls `function` with what `named` has now. During a trace, those are stand-ins."""
        named, form = self.named, self.form
        args = *(named[name] for name in form.positional), *(named[form.rest] if form.rest else ())
        return function(*args, **{key: named[name] for key, name in form.keywords.items()})


class Signature:
    """The signature of a module's `forward`, or of a function."""

    def __init__(self, function: Any) -> None:
        if not callable(function) or isinstance(function, type):
            raise Error(
                f"expected a torch.nn.Module or a function, not a {type(function).__name__}"
            )
        if isinstance(function, torch.fx.GraphModule):
            # Reading the code of one of Dynamo's graphs generates its `forward`.
            _ = function.code
        is_module = isinstance(function, torch.nn.Module)
        try:
            self._signature = inspect.signature(function.forward if is_module else function)
        except ValueError:  # A function in C need not have one.
            self._signature = inspect.signature(lambda *args, **kwargs: None)
        self.names = list(self._signature.parameters)
        self._forms: dict[tuple[Any, ...], _Form] = {}

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Arguments:
        if not isinstance(args, (tuple, list)):
            raise Error(
                f"the example arguments are a tuple, as in (x,), not a {type(args).__name__}"
            )
        if (key := (len(args), *kwargs)) not in self._forms:
            self._forms[key] = self._find_form(len(args), list(kwargs))
        return Arguments(self._forms[key], tuple(args), kwargs)

    def _find_form(self, count: int, keys: list[str]) -> _Form:
        try:
            bound = self._signature.bind(*range(count), **dict(zip(keys, keys, strict=True)))
        except TypeError as error:
            raise Error(f"the arguments do not fit forward: {error}") from None
        sources: dict[str, int | str | slice] = {}
        for name, source in bound.arguments.items():
            if isinstance(source, dict):
                sources |= {f"{name}.{key}" if key in sources else key: key for key in source}
            else:
                sources[name] = slice(source[0], None) if isinstance(source, tuple) else source
        names = {source: name for name, source in sources.items() if isinstance(source, str)}
        return _Form(
            sources,
            [name for name, source in sources.items() if isinstance(source, int)],
            next((name for name, source in sources.items() if isinstance(source, slice)), None),
            {key: names[key] for key in keys},
        )
