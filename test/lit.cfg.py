import ctypes.util
import os
import shlex
import subprocess
from pathlib import Path

import lit.formats

build = Path(config.build_root)
source = Path(config.source_root)

config.name = "Ballast"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test"]
config.excludes = ["Bindings", "Inputs"]
config.test_source_root = str(source / "test")
config.test_exec_root = str(build / "test" / "lit")

path = [str(build / "bin"), config.llvm_tools, config.environment["PATH"]]
if Path(config.ptxas).is_file():
    config.available_features.add("cuda-toolkit")
    path.append(str(Path(config.ptxas).parent))
config.environment["PATH"] = os.pathsep.join(path)
config.environment["PYTHONDONTWRITEBYTECODE"] = "1"
for name in ("CUDA_ROOT", "CUDA_HOME", "CUDA_PATH", "CUDA_VISIBLE_DEVICES"):
    if name in os.environ:
        config.environment[name] = os.environ[name]


def has_gpu():
    probe = [build / "bin" / "ballast-run", "-", "--device", "cuda"]
    program = b"func.func @main() { return }"
    done = subprocess.run(probe, input=program, capture_output=True, check=False)
    return done.returncode == 0


config.available_features.add("gpu" if has_gpu() else "no-gpu")
if ctypes.util.find_library("openblas"):
    config.available_features.add("openblas")


def has_iree():
    # Finding the packages is much quicker than importing them.
    names = ("iree.compiler", "iree.runtime", "safetensors")
    probe = f"import importlib.util as u; assert all(map(u.find_spec, {names}))"
    done = subprocess.run([config.python, "-c", probe], capture_output=True, check=False)
    return done.returncode == 0


if has_iree():
    config.available_features.add("iree")

if (build / "lib" / "libBallastMpi.so").exists() and Path(config.mpiexec).is_file():
    config.available_features.add("mpi")
    # Open MPI otherwise refuses root, and more ranks than cores.
    config.environment |= {
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "OMPI_MCA_rmaps_base_oversubscribe": "1",
        "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    }

double = shlex.quote(str(build / "test" / "libcudart-double.so"))
plugin = shlex.quote(str(build / "lib" / "BallastPlugin.so"))
config.substitutions += [
    ("%mpirun", f"timeout 120 {shlex.quote(config.mpiexec)}"),
    ("%python", shlex.quote(config.python)),
    ("%examples", shlex.quote(str(source / "docs" / "examples"))),
    ("%root", shlex.quote(str(source))),
    ("%bin", shlex.quote(str(build / "bin"))),
    ("%build", shlex.quote(str(build))),
    ("%generated", shlex.quote(str(build / "include" / "ballast"))),
    ("%lib", shlex.quote(str(build / "lib"))),
    ("%plugin", f"--load-dialect-plugin={plugin} --load-pass-plugin={plugin}"),
    ("%cuda_double", double),
    ("%on_double", f"--device cuda --cuda-library {double} --cuda-host-compute"),
]
