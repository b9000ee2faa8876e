"""Random sequences of ops and writes, against a dictionary of clones."""

import random

import pytest
import torch

from ballast import TensorBackuper

TAGS = ["ref", "old", "actor"]
NAMES = ["a", "b", "c", "d"]
PROMISES = {
    "default": {},
    "frozen": {"frozen": ["a", "b"], "check_skipped": True},
    "reported": {"reports_writes": True},
}


class Trial:
    def __init__(self, seed, options):
        self.random = random.Random(seed)
        self.options = options
        self.live = {name: self.allocate() for name in NAMES}
        self.backuper = TensorBackuper.create(self.live.items, None, **options)
        # For each tag and name, its value. Tied names have one tensor.
        self.tags = {}
        # (tag, name, tensor), for loans that follow their tag.
        self.loans = []
        # (tensor, value), for loans that nothing may change.
        self.kept = []

    def allocate(self):
        # Few values, so that equal tensors are common.
        tensor = self.random.choice(
            [torch.empty(2, 3), torch.empty(3, 2).t(), torch.empty(2, 6)[:, ::2]]
        )
        return tensor.fill_(self.random.randrange(2))

    def scribble(self):
        return (self.random.randrange(2), self.random.randrange(3)), self.random.randrange(2)

    def set_tag(self, tag, values):
        clones = {id(value): value.clone() for value in values.values()}
        before = self.tags.get(tag)
        self.tags[tag] = {name: clones[id(value)] for name, value in values.items()}
        # Where ties change, it is open which name a loan stays with.
        if before and ties(before) != ties(values):
            self.loans = [loan for loan in self.loans if loan[0] != tag]

    def write(self, tag, name):
        index, value = self.scribble()
        self.live[name].data[index] = value
        if self.options.get("reports_writes") or name in self.options.get("frozen", ()):
            self.backuper.mark_written([name])

    def rebind(self, name, tensor):
        # A report under this name no longer reaches those that it leaves behind.
        left = [other for other in NAMES if other != name and self.live[other] is self.live[name]]
        self.backuper.mark_written(left)
        self.live[name] = tensor

    def reallocate(self, tag, name):
        self.rebind(name, self.allocate())

    def tie(self, tag, name):
        self.rebind(name, self.live[self.random.choice(NAMES)])

    def backup(self, tag, name):
        self.backuper.backup(tag)
        self.set_tag(tag, self.live)

    def restore(self, tag, name):
        self.backuper.restore(tag)
        expected = {id(self.live[name]): self.tags[tag][name] for name in NAMES}
        assert all(torch.equal(tensor, expected[id(tensor)]) for tensor in self.live.values())

    def copy(self, tag, name):
        target = self.random.choice(TAGS)
        self.backuper.copy(src_tag=tag, dst_tag=target)
        self.set_tag(target, self.tags[tag])

    def drop(self, tag, name):
        self.backuper.drop(tag)
        values = self.tags.pop(tag)
        self.kept += [(loan[2], values[loan[1]]) for loan in self.loans if loan[0] == tag]
        self.loans = [loan for loan in self.loans if loan[0] != tag]

    def borrow(self, tag, name):
        self.loans.append((tag, name, self.backuper.get(tag)[name][:]))

    def borrow_to_read(self, tag, name):
        if all(loan[0] != tag for loan in self.loans):
            tensor = self.backuper.get(tag, read_only=True)[name]
            self.kept.append((tensor, self.tags[tag][name].clone()))

    def write_loan(self, tag, name):
        if self.loans:
            tag, name, tensor = self.random.choice(self.loans)
            index, value = self.scribble()
            tensor.data[index] = self.tags[tag][name][index] = value

    def give_back(self, tag, name):
        for loans in (self.loans, self.kept):
            del loans[: self.random.randrange(4)]

    def step(self):
        ops = [self.write, self.backup] * 3 + [self.write_loan, self.give_back] * 2
        ops += [self.reallocate] * 2 + [self.tie]
        tag = self.random.choice(TAGS)
        if tag in self.tags:
            ops += [self.restore, self.copy] * 3 + [self.borrow, self.borrow_to_read, self.drop]
        self.random.choice(ops)(tag, self.random.choice(NAMES))

        assert self.backuper.backup_tags == list(self.tags)
        for tag, values in self.tags.items():
            saved = self.backuper.get(tag, read_only=True)
            assert all(torch.equal(saved[name], values[name]) for name in NAMES)
        assert all(torch.equal(tensor, self.tags[tag][name]) for tag, name, tensor in self.loans)
        assert all(torch.equal(tensor, value) for tensor, value in self.kept)


def ties(tensors):
    return [left is right for left in tensors.values() for right in tensors.values()]


@pytest.mark.parametrize("options", PROMISES.values(), ids=PROMISES)
@pytest.mark.parametrize("seed", range(8))
def test_random_ops(seed, options):
    trial = Trial(seed, options)
    for _ in range(250):
        trial.step()
