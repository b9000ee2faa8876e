"""Decides, from the claims on a parameter's memory, which PyTorch tensor it should be bound to.

Only a holder that now has other memory, or none, is a reason to move or to refuse. That nobody but
the store holds the memory any more is not.
"""

import sys
from contextlib import suppress
from typing import Any

from ballast import _interop, _wrappers
from ballast._claims import Claim, Maps, get_extent
from ballast._error import Error
from ballast._holders import Given


def describe(tensor: Any) -> tuple[object, ...] | None:
    """What tells whether a tensor has moved, or None if it has no memory."""
    try:
        return tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()
    except (AttributeError, RuntimeError, ValueError):
        return None


def _get_form(tensor: Any) -> tuple[object, ...] | None:
    if not _interop.has_plain_memory(tensor) or not tensor.is_contiguous():
        return None
    return tensor.dtype, tensor.shape, tensor.device


class Binding:
    """One parameter, the claims on its memory, and that memory as it was last bound."""

    def __init__(self, name: str, reports_writes: bool) -> None:
        self.name, self.reports_writes = name, reports_writes
        self.claims: list[Claim] = []
        # How many claims have to fit. Any further ones may be those of another model.
        self._needed = 1
        # Claims on tensors of no module, of which the bound one may be a mere alias.
        self.origins: list[Claim] = []
        # The `describe` of the tensor, or None while the parameter is not bound.
        self.seen: tuple[object, ...] | None = None
        # An alias of the memory that was last bound, which keeps the value through a refusal.
        self.last: Any = None
        self._form: tuple[object, ...] | None = None
        self._storage_bytes = 0
        # Each claim's container then. Another one means that the layer has been replaced.
        self._containers: list[dict[Any, Any]] = []
        # Why the parameter could not be bound again.
        self.problem = ""

    def set_claims(self, given: Given, claims: list[Claim]) -> None:
        self.claims, self.origins, self._needed = claims, [], len(given.wholes)
        if not claims[0].route:
            count = len(set(map(id, given.wholes)))
            self.claims, self.origins = claims[:count], claims[count:]
        elif len({claim.address for claim in claims}) > 1:
            self._needed = len(claims)  # Each holds a part, as in a flat buffer.

    def note_bound(self, tensor: Any) -> None:
        self.seen, self.last, self._form = describe(tensor), tensor.detach(), _get_form(tensor)
        self._storage_bytes = tensor.untyped_storage().nbytes()
        self._containers = [claim.container for claim in self.claims]

    def note_refusal(self, error: Error) -> None:
        """Keeps the last value, unless it was offloaded, which is done to free its memory."""
        self.problem = str(error)
        same = set(map(id, self._containers)) if self.last is not None else set()
        for claim in (x for x in self.claims if id(x.container) in same):
            with suppress(Error):
                part = claim.get_part()
                if not get_extent(part) or part.device != self.last.device:
                    self.last = None
                    return

    def _take_over_from_alias(self) -> None:
        """Follows a tensor that has moved away from the bound one, which was its alias."""
        own = self.claims[0]
        if describe(own.get_held()) != self.seen:
            self.origins = []
        for origin in self.origins:
            tensor = origin.get_held()
            if get_extent(tensor).start == origin.address:
                continue
            # One reference is the box's, and one is the argument. If the user has kept the bound
            # tensor too, and nothing says which of the two came first, the bound one is meant.
            is_kept = sys.getrefcount(own.get_held()) > 2
            if not is_kept or tensor.requires_grad or tensor is own.get_held()._base:
                self.claims, self.origins, self._containers = [origin], [], [origin.container]
                return
            self.origins = [other for other in self.origins if other is not origin]

    def find_tensor(self, maps: Maps) -> Any:
        """The plain tensor that the parameter should be bound to. Fails if there is none."""
        if self.origins:
            self._take_over_from_alias()
        # A claim's tensor, or why it has none.
        answers: list[tuple[Claim, Any]] = []
        for claim in self.claims:
            try:
                claim.update(maps)
                answers.append((claim, claim.find_tensor()))
            except Error as error:
                answers.append((claim, str(error)))
        # A deleted model has a say only if there is no other. Its tensors live on in the store.
        answers = [(claim, answer) for claim, answer in answers if claim.route] or answers
        self.claims = [claim for claim, _ in answers]
        tensors = [answer for _, answer in answers if not isinstance(answer, str)]
        fitting = [x for x in tensors if _get_form(x) == self._form] if len(answers) > 1 else []
        if len(fitting) >= self._needed:
            tensors = fitting
        elif len(tensors) < len(answers):
            raise Error(next(answer for _, answer in answers if isinstance(answer, str)))
        if len(tensors) > 1 and len(set(map(describe, tensors))) > 1:
            raise Error("the tensors that were tied to it have come apart")
        return tensors[0]

    def is_current(self, maps: Maps) -> bool:
        try:
            now = describe(self.find_tensor(maps))
        except Error:
            return False
        if now is None or now != self.seen:
            return False
        return bool(self.last.untyped_storage().nbytes() == self._storage_bytes)

    def note_write(self) -> None:
        """Increments each autograd version once, although several tensors may share one."""
        held = [claim.get_held() for claim in self.claims]
        parts = [part for tensor in held for _, part in _wrappers.flatten("", tensor)]
        tensors = [x for x in (*held, *parts) if _interop.is_torch(x)]
        if len(self.claims) > 1:
            # A model that only shared the memory may have left it.
            storage = self.last.untyped_storage()
            plain = filter(_interop.has_plain_memory, tensors)
            left = {id(x) for x in plain if x.untyped_storage() is not storage}
            tensors = [x for x in tensors if id(x) not in left]
        for tensor, version in [(x, x._version) for x in tensors if not x.is_inference()]:
            if tensor._version == version:
                _interop.note_writes([tensor])
