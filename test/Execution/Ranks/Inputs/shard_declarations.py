"""Makes a program of `ballast-checkpoint declare`'s output, with the named tensors split.

Each argument is NAME=DIMENSION.
"""

import re
import sys

text = sys.stdin.read()
for name, dim in (argument.split("=") for argument in sys.argv[1:]):
    attribute = f"sharding = #ballast.sharding<@line, [split({dim})]>"
    text, count = re.subn(
        rf"(ballast\.parameter @{re.escape(name)} : .*?)(?: attributes {{(.*)}})?$",
        lambda found, new=attribute: (
            f"{found[1]} attributes {{{', '.join(filter(None, [found[2], new]))}}}"
        ),
        text,
        flags=re.MULTILINE,
    )
    assert count == 1, name
print(text, "shard.grid @line(shape = ?)", "func.func @main() { return }", sep="\n")
