"""Print the path of a model's checkpoint, downloading it if need be."""

import json
import re
import sys
from pathlib import Path

# In order of preference.
WEIGHTS = ("model.safetensors", "pytorch_model.bin")
INDEX = ".index.json"
SUFFIXES = {".safetensors", ".pt", ".pth", ".bin", ".ckpt", ".npy", ".npz", ".json"}


def is_model_name(name: str) -> bool:
    """Whether to ask huggingface.co for a name. A mistyped path should not be sent to a server."""
    has_form = re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name, re.ASCII) is not None
    return has_form and Path(name).suffix not in SUFFIXES


def find_model_file(name: str) -> Path:
    """Takes a file, a model's directory, or a model's name on huggingface.co."""
    path = Path(name)
    if (path / WEIGHTS[0]).exists():
        return (path / WEIGHTS[0]).absolute()
    if path.exists() or Path(name + INDEX).exists():
        return path.absolute()
    if not is_model_name(name):
        sys.exit(f"error: there is no file {name!r}")
    return download(name)


def download(name: str) -> Path:
    try:
        from huggingface_hub import hf_hub_download
        from huggingface_hub.errors import EntryNotFoundError
    except ImportError:
        sys.exit(f"error: there is no file {name!r}, and fetching a model needs huggingface_hub")
    print(f"Fetching the weights of {name} from huggingface.co, unless cached", file=sys.stderr)
    causes = []
    try:
        for file in (weights + ending for weights in WEIGHTS for ending in ("", INDEX)):
            try:
                path = Path(hf_hub_download(name, file))
            except EntryNotFoundError as error:
                causes.append(str(error))
                continue
            if file.endswith(INDEX):
                for shard in sorted(set(json.loads(path.read_bytes())["weight_map"].values())):
                    hf_hub_download(name, shard)
            return path
    # The client lets its HTTP library's errors through, and they share no base.
    except Exception as error:
        causes.insert(0, str(error))
    cause = causes[0].strip().partition("\n")[0]
    sys.exit(
        f"error: there is no file {name!r}, and no weights could be fetched "
        f"for a model of that name ({cause})"
    )


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: model_file.py FILE_OR_MODEL")
    print(find_model_file(sys.argv[1]))
