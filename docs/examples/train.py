"""Train a linear model with train.mlir, and show a bad step being rolled back."""

import argparse
import json
import math
import random
from pathlib import Path

from ballast_tools import Tools, print_traffic

PROGRAM = Path(__file__).with_name("train.mlir")
SAMPLES = 32
TRUE_WEIGHT = [2.0, -3.0, 0.5]
TRUE_BIAS = 1.0
# One rate is far too large, as after a mistake in a schedule.
RATES = [0.4] * 4 + [40.0] + [0.4] * 7


def make_data() -> tuple[list[list[float]], list[float]]:
    generator = random.Random(0)
    inputs = [[generator.uniform(-1, 1) for _ in TRUE_WEIGHT] for _ in range(SAMPLES)]
    targets = [
        math.fsum(w * x for w, x in zip(TRUE_WEIGHT, row, strict=True))
        + TRUE_BIAS
        + generator.uniform(-0.05, 0.05)
        for row in inputs
    ]
    return inputs, targets


def format_model(weight: list[float], bias: float) -> str:
    return f"weight [{', '.join(f'{w:.2f}' for w in weight)}], bias {bias:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    Tools.add_options(parser)
    tools = Tools(parser.parse_args())

    print(f"Parameters recorded from the captures in {PROGRAM.name}:")
    for line in tools.call("ballast-opt", PROGRAM, "--ballast-record-parameters").splitlines():
        if line.lstrip().startswith("ballast.parameter"):
            print(f"  {line.strip()}")

    inputs = [f"--input={json.dumps(value)}" for value in (*make_data(), RATES)]
    report = tools.run(PROGRAM, *inputs)
    losses, rolled_back, drifts, reference_loss, weight, (bias,) = report["results"]

    print("\nstep   rate        loss   distance from the reference")
    for step, rate in enumerate(RATES):
        note = "   rolled back" if rolled_back[step] else ""
        print(f"{step + 1:4} {rate:6.1f} {float(losses[step]):11.4f}   {drifts[step]:.4f}{note}")

    print(f"\nThe frozen reference still has loss {reference_loss:.4f}.")
    print(f"Learned: {format_model(weight, bias)}")
    print(f"Truth:   {format_model(TRUE_WEIGHT, TRUE_BIAS)}\n")
    print_traffic(report["stats"])


if __name__ == "__main__":
    main()
