"""The meaning of the ops of `func`, `scf`, `affine` and `cf` that the generator uses."""

import re

import numpy as np

from .bits import fill_in, from_dense
from .compute import insert_slice
from .machine import BRANCHES, meaning


@meaning("func.call")
def call(frame, op, *arguments):
    return frame.interpreter.call(op.attributes["callee"], arguments)


@meaning("scf.execute_region")
def execute_region(frame, op):
    return frame.run(op.regions[0])


@meaning("scf.if")
def scf_if(frame, op, condition):
    region = op.regions[0 if condition else 1]
    return frame.run(region) if region else []


@meaning("affine.if")
def affine_if(frame, op, index):
    test = re.fullmatch(r"affine_set<\(d0\) : \((.*)\)>", op.attributes["condition"])[1]
    return scf_if(frame, op, eval(test.replace("mod", "%"), {"d0": index}))


@meaning("scf.index_switch")
def index_switch(frame, op, index):
    cases = op.attributes["cases"]
    return frame.run(op.regions[cases.index(index) + 1 if index in cases else 0])


@meaning("scf.for")
def scf_for(frame, op, first, last, step, *carried):
    for counter in range(first, last, step):
        carried = frame.run(op.regions[0], [counter, *carried])
    return list(carried)


@meaning("affine.for")
def affine_for(frame, op, *carried):
    maps = op.attributes["lowerBoundMap"], op.attributes["upperBoundMap"]
    first, last = (int(re.search(r"\d+", text)[0]) for text in maps)
    return scf_for(frame, op, first, last, op.attributes["step"], *carried)


@meaning("scf.while")
def scf_while(frame, op, *carried):
    while True:
        more, *leaving = frame.run(op.regions[0], carried)
        if not more:
            return leaving
        carried = frame.run(op.regions[1], leaving)


@meaning("scf.parallel")
def parallel(frame, op, first, last, step, *totals):
    reducers = op.regions[0][0]["ops"][-1].regions
    for counter in range(first, last, step):
        parts = zip(reducers, totals, frame.run(op.regions[0], [counter]), strict=True)
        totals = [frame.run(reducer, pair)[0] for reducer, *pair in parts]
    return list(totals)


@meaning("scf.forall")
def forall(frame, op, *operands):
    """It counts from 0 in steps of 1, and has one insertion for each result."""
    _, bounds, _, shared = op.split(operands)
    insertions = op.regions[0][0]["ops"][-1].regions[0][0]["ops"]
    for point in np.ndindex(*fill_in(op.attributes["staticUpperBound"], iter(bounds))):
        frame.run(op.regions[0], [*point, *shared])
        shared = [
            insert_slice(frame, each, *(frame.values[operand] for operand in each.operands))
            for each in insertions
        ]
    return shared


@meaning("cf.br", table=BRANCHES)
def jump(op, operands):
    return 0, operands


@meaning("cf.cond_br", table=BRANCHES)
def jump_if(op, operands):
    (condition,), *passed = op.split(operands)
    return 1 - condition, passed[1 - condition]


@meaning("cf.switch", table=BRANCHES)
def switch(op, operands):
    (flag,), default, others = op.split(operands)
    cases = from_dense(op.attributes["case_values"]).tolist()
    if flag not in cases:
        return 0, default
    case = cases.index(flag)
    return case + 1, op.split(others, op.attributes["case_operand_segments"])[case]
