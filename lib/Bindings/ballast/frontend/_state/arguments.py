"""Names the arguments of a call, and tells the objects among them from the plain data.

Tensors and numbers, also in lists, dictionaries and tuples, are plain data: they become arguments
of the program. Any other object, such as a cache, is state: its tensors become parameters.
"""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree

from ballast._error import Error
from ballast.frontend._state.holders import CONTAINERS, Dictionary

_Kind = inspect.Parameter


def is_object(value: Any) -> bool:
    return not isinstance(value, CONTAINERS) and type(value) not in pytree.SUPPORTED_NODES


def signature_of(function: Any, args: Sequence[Any]) -> inspect.Signature:
    if not callable(function) or isinstance(function, type):
        raise Error(f"expected a torch.nn.Module or a function, not a {type(function).__name__}")
    if not isinstance(args, (tuple, list)):
        raise Error(f"the example arguments are a tuple, as in (x,), not a {type(args).__name__}")
    if isinstance(function, torch.fx.GraphModule):
        # Reading the code of one of Dynamo's graphs generates it, and so gives it its `forward`.
        _ = function.code
    try:
        return inspect.signature(getattr(function, "forward", function))
    except ValueError:  # A function in C need not have one.
        return inspect.signature(lambda *args, **kwargs: None)


class Arguments:
    """The arguments of a call. `named` has them by name, in the order of the signature."""

    def __init__(
        self, signature: inspect.Signature, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> None:
        try:
            bound = signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise Error(f"the arguments do not fit forward: {error}") from None
        self.named: dict[str, Any] = {}
        # The names of the positional arguments, and that of the tuple with any further ones.
        self._positional, self._rest = list[str](), None
        self._keywords = {name: name for name in kwargs}
        for name, value in bound.items():
            kind = signature.parameters[name].kind
            if kind is _Kind.VAR_KEYWORD:
                for key, each in value.items():
                    self._keywords[key] = f"{name}.{key}" if key in self.named else key
                    self.named[self._keywords[key]] = each
                continue
            self.named[name] = value
            if kind is _Kind.VAR_POSITIONAL:
                self._rest = name
            elif len(self._positional) < len(args) and kind is not _Kind.KEYWORD_ONLY:
                self._positional.append(name)
        self.key = len(args), *kwargs

    def hold(self) -> Dictionary:
        return Dictionary(self.named)

    def pass_to(self, function: Any) -> Any:
        """Calls `function` with what `named` has now. During a trace, those are stand-ins."""
        named = self.named
        args = *(named[name] for name in self._positional), *named.get(self._rest or "", ())
        return function(*args, **{key: named[name] for key, name in self._keywords.items()})
