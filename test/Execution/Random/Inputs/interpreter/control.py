"""The meaning of the ops of `func`, `scf`, `affine` and `cf` that the generator uses."""

import itertools
import re

from .bits import ProgramError, fill_in, from_dense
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


@meaning("affine.apply", "affine.min")
def affine_min(frame, op, index):
    results = re.fullmatch(r"affine_map<\(d0\) -> \((.*)\)>", op.attributes["map"])[1]
    return min(eval(f"[{results}]", {"d0": index}))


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
    *dynamic, shared = op.split(operands)
    names = "staticLowerBound", "staticUpperBound", "staticStep"
    bounds = [fill_in(op.attributes[n], iter(d)) for n, d in zip(names, dynamic, strict=True)]
    body = op.regions[0][0]
    outputs = dict(zip(body["arguments"][len(bounds[0]) :], shared, strict=True))
    for point in itertools.product(*map(range, *bounds)):
        frame.run(op.regions[0], [*point, *shared])
        for insertion in body["ops"][-1].regions[0][0]["ops"]:
            part, _, *box = (frame.values[operand] for operand in insertion.operands)
            output = insertion.operands[1]
            outputs[output] = insert_slice(frame, insertion, part, outputs[output], *box)
    return list(outputs.values())


@meaning("cf.assert")
def check(frame, op, condition):
    if not condition:
        raise ProgramError("an assert fails", op.attributes["msg"])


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
