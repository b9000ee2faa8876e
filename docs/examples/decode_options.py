"""The options that decode.py and speculate.py share. Checking them needs no PyTorch."""

import argparse
import importlib.util
import json
import os
import sys
from pathlib import Path

from architectures import ARCHITECTURES, find_architecture, find_tiny
from model_file import is_model_name

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
DECODERS = ", ".join(each.name for each in ARCHITECTURES if not each.has_encoder)


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number from 1, not {text!r}")
    return int(text)


def add_model_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "model",
        nargs="?",
        default=DEFAULT_MODEL,
        metavar="MODEL",
        help="a model's directory, its name on huggingface.co (default: %(default)s), or for a "
        f"tiny random model one of {DECODERS}",
    )
    cores = len(os.sched_getaffinity(0))
    add("--threads", type=positive, default=cores, metavar="N", help="default: all usable cores")
    add("--dry-run", action="store_true", help="only check the options and the model's name")


def make_parser(description: str, prompt: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, allow_abbrev=False)
    add_model_options(parser)
    add = parser.add_argument
    add("--prompt", default=prompt, metavar="TEXT", help="the text to continue")
    add("--tokens", type=positive, default=64, metavar="N", help="new tokens (default: 64)")
    return parser


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


def find_configuration(name: str) -> Path:
    if Path(name).is_dir():
        return Path(name, "config.json")
    if Path(name).exists():
        sys.exit(f"error: {name!r} is a file; give the directory with the model's configuration")
    unknown = f"error: {name!r} is no directory, and none of {DECODERS}"
    if not is_model_name(name):
        sys.exit(unknown)
    try:
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download(name, "config.json"))
    # The client lets its HTTP library's errors through, and they share no base.
    except Exception as error:
        sys.exit(f"{unknown}; nor could it be fetched from huggingface.co ({first_line(error)})")


def check_model(name: str) -> None:
    """Exits unless the name is that of a decoder, before any weights are fetched."""
    if tiny := find_tiny(name):
        has_encoder = tiny.has_encoder
    else:
        try:
            config = dict(json.loads(find_configuration(name).read_bytes()))
        except (OSError, TypeError, ValueError) as error:
            sys.exit(f"error: the config.json of {name!r} cannot be read: {error}")
        known = find_architecture(str(config.get("model_type")))
        has_encoder = config.get("is_encoder_decoder", known is not None and known.has_encoder)
    if has_encoder:
        sys.exit(f"error: {name!r} is an encoder-decoder model; give one with only a decoder")


def require_packages(command: str) -> None:
    for package in ("ballast", "torch", "transformers"):
        if importlib.util.find_spec(package) is None:
            sys.exit(f"error: {package} is missing; run 'tools/quickstart {command}'")
