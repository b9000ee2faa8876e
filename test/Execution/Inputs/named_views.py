"""Reads, updates and peeks at random named views, and compares with NumPy's strides.

Usage: named_views.py [OPTIONS OF ballast-run]
"""

import json
import subprocess
import sys

import numpy as np

random = np.random.default_rng(0)
SHAPE = (4, 1, 6, 2)
NUMBERS = np.arange(48).reshape(SHAPE)


def draw_view():
    """The offset, sizes and strides of a view that slicing makes, or of any view."""
    if random.random() < 0.25:
        sizes, strides = random.integers(4, size=2), random.integers(10, size=2)
        return int(random.integers(10)), sizes.tolist(), strides.tolist()
    view = NUMBERS.reshape([SHAPE, (48,), (8, 6), (2, 3, 8), (3, 16, 1)][random.integers(5)])
    starts = [random.integers(size) // 2 for size in view.shape]
    view = view[tuple(slice(start, None, random.choice([1, 1, 2, 5])) for start in starts)]
    view = view.transpose(random.permutation(view.ndim))
    view = view.squeeze() if random.random() < 0.3 else view
    return int(view.flat[0]), list(view.shape), [step // view.itemsize for step in view.strides]


whole = "tensor<4x1x6x2xi64>"
head = [f"ballast.parameter @w : {whole} = dense<{NUMBERS.tolist()}>", "ballast.tag @t"]
body = ["ballast.backup @t", "%w = ballast.get @w : !ballast.ref<4x1x6x2xi64>"]
results, expected = {}, []
now = NUMBERS.flatten()
for n in range(30):
    offset, sizes, strides = draw_view()
    shape = "".join(f"{size}x" for size in sizes) + "i64"
    own = f"tensor<{shape}>"
    head.append(f"ballast.view @v{n} of @w [{offset}] {sizes} {strides} : {own}")
    body += [
        f"%saved{n} = ballast.peek @t, @v{n} : {own}",
        f'%r{n} = ballast.capture "v{n}" : !ballast.ref<{shape}>',
        f"%old{n} = ballast.read %r{n} : {own}",
        f"%new{n} = arith.addi %old{n}, %saved{n} : {own}",
        f"ballast.inplace %r{n} = %new{n} : {own}",
    ]
    places = np.full(sizes, offset) + sum(map(np.multiply, np.indices(sizes), strides))
    now[places] += places
    results[f"%new{n}"] = own
    expected.append(now[places].tolist())
body.append(f"%all = ballast.read %w : {whole}")
results["%all"] = whole
expected.append(now.reshape(SHAPE).tolist())

types = ", ".join(results.values())
lines = [*head, f"func.func @main() -> ({types}) {{", *body]
lines.append(f"return {', '.join(results)} : {types}\n}}")
command = ["ballast-run", "-", "--json", *sys.argv[1:]]
output = subprocess.check_output(command, input="\n".join(lines), text=True)
np.testing.assert_equal(json.loads(output)["results"], expected)
