"""Print the path of a model's safetensors file, downloading it if need be."""

import re
import sys
from pathlib import Path

WEIGHTS = "model.safetensors"
ONE_SHARD = "for a sharded model, give the path of one shard"


def find_model_file(name: str) -> Path:
    """Takes a file, a model's directory, or a model's name on huggingface.co."""
    path = Path(name)
    if path.is_dir():
        if not (path / WEIGHTS).exists():
            sys.exit(f"error: the directory {name!r} has no {WEIGHTS}; {ONE_SHARD}")
        return (path / WEIGHTS).absolute()
    if path.exists():
        return path.absolute()
    # A mistyped path should not be sent to a server.
    is_model_name = re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name, re.ASCII)
    if not is_model_name or path.suffix in {".safetensors", ".pt", ".pth", ".bin", ".ckpt"}:
        sys.exit(f"error: there is no file {name!r}")
    return download(name)


def download(name: str) -> Path:
    try:
        from huggingface_hub import hf_hub_download
    except ImportError:
        sys.exit(f"error: there is no file {name!r}, and fetching a model needs huggingface_hub")
    print(f"Fetching {WEIGHTS} of {name} from huggingface.co, unless cached", file=sys.stderr)
    try:
        return Path(hf_hub_download(name, WEIGHTS))
    # The client lets its HTTP library's errors through, and they share no base.
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        sys.exit(
            f"error: there is no file {name!r}, and no {WEIGHTS} could be fetched "
            f"for a model of that name ({cause}); {ONE_SHARD}"
        )


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: model_file.py FILE_OR_MODEL")
    print(find_model_file(sys.argv[1]))
