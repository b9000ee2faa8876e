"""What an installed wheel has to do. With the argument "torch", it uses TensorBackuper too."""

import importlib.metadata
import sys
from pathlib import Path

import ballast

package = Path(ballast.__file__).parent
assert package.is_relative_to(sys.prefix), package
assert ballast.__version__ == importlib.metadata.version("ballast-mlir")
assert all((package / name).exists() for name in ("py.typed", "_store.pyi"))
assert str(package / "lib" / "libBallastRuntime.so") in Path("/proc/self/maps").read_text()


def declared():
    store = ballast.Store()
    store.declare_table("gain", "bfloat16", [3], keys=["left", "right"], fill=1.5)
    store.declare("step", "int64", [])
    store.declare_tag("good")
    return store


store = declared()
store.write("step", 1)
store.backup("good")
store.write("step", 2)
store.save_in_background("run.safetensors").result()
store = declared()
store.load("run.safetensors")
assert store.read("step").item() == 2
store.restore("good")
assert store.read("step").item() == 1
assert ballast.open_checkpoint("run.safetensors").read("gain").tolist() == [[1.5] * 3] * 2

try:
    program = store.load_program("func.func @same(%x: i64) -> i64 { return %x : i64 }")
except ballast.Error as error:
    assert not (package / "lib" / "libBallastCompiler.so").exists(), error
    assert "install MLIR 22" in str(error), error
else:
    assert program.call("same", 7)[0].item() == 7

if sys.argv[1:] == ["torch"]:
    import torch

    model = torch.nn.Linear(300, 300)
    before = model.weight.clone()
    backuper = ballast.TensorBackuper.create(model.named_parameters, None)
    backuper.backup("ref")
    model.weight.data.add_(1)
    backuper.restore("ref")
    assert torch.equal(model.weight, before)
    ballast.save(backuper.get("ref"), "ref.safetensors")
    assert torch.equal(ballast.open_checkpoint("ref.safetensors").torch()["weight"], before)
