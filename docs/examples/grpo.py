"""A GRPO loop on a small Llama under FSDP2, which survives NaNs, kills and a change of world size.

    torchrun --standalone --nproc-per-node 2 grpo.py FOLDER --steps 20    # kill it at any time
    torchrun --standalone --nproc-per-node 3 grpo.py FOLDER --steps 40    # goes on from there

The reward is for repeating the last digit of the prompt. A rollout process samples the answers from
a bf16 copy, which it opens with `from_pretrained` and then keeps current through patches.
"""

import argparse
import hashlib
import math
import multiprocessing
import os
from collections.abc import Mapping
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
import transformers
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor
from transformers import LlamaConfig, LlamaForCausalLM

import ballast

PROMPT, ANSWER = 4, 4
# A step has this many prompts, and this many answers to each. Up to 4 ranks share them evenly.
PROMPTS, GROUP = 6, 4
KL_WEIGHT = 0.05
CONFIG: dict[str, Any] = {
    "vocab_size": 10,
    "hidden_size": 128,
    "intermediate_size": 256,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "attention_dropout": 0.1,
}


class Prompts:
    """A data loader that shuffles for each epoch, and whose state is the same on every rank."""

    def __init__(self) -> None:
        self.generator = torch.Generator().manual_seed(1)
        self.prompts = torch.randint(10, (5 * PROMPTS, PROMPT), generator=self.generator)
        self.order: list[int] = []

    def take(self) -> torch.Tensor:
        if not self.order:
            self.order = torch.randperm(len(self.prompts), generator=self.generator).tolist()
        chosen, self.order = self.order[:PROMPTS], self.order[PROMPTS:]
        return self.prompts[chosen].repeat_interleave(GROUP, dim=0)

    def state_dict(self) -> dict[str, Any]:
        return {"order": self.order, "generator": self.generator.get_state()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.order = state["order"]
        self.generator.set_state(state["generator"])


def serve(pipe: Connection, trainers_end: Connection) -> None:
    """The rollout process. It ends with the trainer, whose end of the pipe then closes."""
    trainers_end.close()
    # After a fork, PyTorch has to renew its pool of threads before several threads use it.
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    transformers.logging.disable_progress_bar()
    try:
        model = LlamaForCausalLM.from_pretrained(pipe.recv(), dtype=torch.bfloat16)
        pipe.send("ready")
        while True:
            patch, prompts, seed = pipe.recv()
            patch.apply(model.named_parameters())
            tokens, generator = torch.tensor(prompts), torch.Generator().manual_seed(seed)
            for _ in range(ANSWER):
                odds = model(tokens, use_cache=False).logits[:, -1].float().softmax(-1)
                tokens = torch.cat([tokens, odds.multinomial(1, generator=generator)], dim=1)
            pipe.send(tokens.tolist())
    except (EOFError, ConnectionError):
        return


class Rollouts:
    """The trainer's side of the rollout process, which rank 0 talks to."""

    def __init__(self, rank: int) -> None:
        self.pipe: Connection | None = None
        self.weights: dict[str, torch.Tensor] = {}
        self.sent = ballast.TensorBackuper.create(self.weights.items)
        self.patch_share = 0.0
        if rank == 0:
            context = multiprocessing.get_context("fork")
            self.pipe, theirs = context.Pipe()
            context.Process(target=serve, args=(theirs, self.pipe), daemon=True).start()
            theirs.close()

    def _gather(self, model: Any, tag: str) -> None:
        for name, weight in model.state_dict().items():
            whole = weight.bfloat16().full_tensor()
            if self.pipe:
                self.weights[name] = whole
        if self.pipe:
            self.sent.backup(tag)

    def begin(self, model: Any, folder: Path) -> None:
        """The checkpoint in `folder` has the model's present weights."""
        self._gather(model, "theirs")
        if self.pipe:
            self.pipe.send(folder)
            self.pipe.recv()

    def sample(self, model: Any, prompts: torch.Tensor, seed: int) -> torch.Tensor:
        self._gather(model, "ours")
        tokens = torch.empty(len(prompts), PROMPT + ANSWER, dtype=torch.int64)
        if self.pipe:
            patch = self.sent.changes(src_tag="theirs", dst_tag="ours")
            self.sent.copy(src_tag="ours", dst_tag="theirs")
            self.patch_share = patch.nbytes / sum(x.nbytes for x in self.weights.values())
            self.pipe.send((patch, prompts.tolist(), seed))
            tokens = torch.tensor(self.pipe.recv())
        dist.broadcast(tokens, 0)
        return tokens


def score(model: Any, tokens: torch.Tensor) -> torch.Tensor:
    """The log-probability of each token of the answers."""
    logits = model(tokens, use_cache=False).logits[:, PROMPT - 1 : -1]
    return logits.log_softmax(-1).gather(-1, tokens[:, PROMPT:, None]).squeeze(-1)


def take_step(
    run: dict[str, Any], tags: ballast.TensorBackuper, rollouts: Rollouts, spoils: bool
) -> float:
    """Returns the mean reward, or NaN if the step has ruined the weights."""
    model, optimizer = run["model"], run["optimizer"]
    tokens = rollouts.sample(model, run["prompts"].take(), seed=run["step"])
    rewards = (tokens[:, PROMPT:] == tokens[:, PROMPT - 1, None]).float().mean(1).view(-1, GROUP)
    advantages = (rewards - rewards.mean(1, True)) / (rewards.std(1, keepdim=True) + 1e-4)
    own = slice(dist.get_rank(), None, dist.get_world_size())
    tokens, advantages = tokens[own], advantages.view(-1, 1)[own]

    tags.backup("actor", only="model")
    tags.restore("ref")
    with torch.no_grad():
        reference = score(model.eval(), tokens)
    tags.restore("actor")

    scores = score(model.train(), tokens)
    divergence = (reference - scores).exp() - (reference - scores) - 1
    loss = (KL_WEIGHT * divergence - (scores - scores.detach()).exp() * advantages).mean()
    (loss * math.nan if spoils else loss).backward()
    norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0).full_tensor()
    optimizer.step()
    optimizer.zero_grad()
    run["scheduler"].step()
    run["step"] += 1
    return float(rewards.mean()) if norm.isfinite() else math.nan


def fingerprint(run: dict[str, Any]) -> str:
    """A hash of the weights, the moments and this rank's generator that is not Ballast's."""
    moments = [x for each in run["optimizer"].state.values() for x in each.values()]
    digest = hashlib.sha256()
    for tensor in (*run["model"].state_dict().values(), *moments, torch.get_rng_state()):
        whole = tensor.full_tensor() if isinstance(tensor, DTensor) else tensor
        digest.update(whole.numpy().tobytes())
    return digest.hexdigest()[:16]


def train(options: argparse.Namespace, rank: int, count: int, rendezvous: str) -> None:
    torch.set_num_threads(1)
    rollouts = Rollouts(rank)
    dist.init_process_group("gloo", rendezvous, rank=rank, world_size=count)

    def say(text: str) -> None:
        if rank == 0:
            print(text, flush=True)

    torch.manual_seed(0)
    model, mesh = LlamaForCausalLM(LlamaConfig(**CONFIG)), init_device_mesh("cpu", (count,))
    for module in (*model.model.layers, model):
        fully_shard(module, mesh=mesh)
    torch.manual_seed(1 + rank)
    optimizer = torch.optim.AdamW(model.parameters(), lr=options.rate)
    run: dict[str, Any] = {
        "model": model,
        "optimizer": optimizer,
        "scheduler": torch.optim.lr_scheduler.LinearLR(optimizer, 0.2, total_iters=10),
        "prompts": Prompts(),
        "rng": torch.default_generator,
        "step": 0,
    }
    tags, folder = ballast.TensorBackuper.of(run), options.folder
    if (folder / "model.safetensors").exists():
        tags.load(folder)
        say(f"resumed at step {run['step']} on {count} ranks")
    else:
        if rank == 0:
            model.config.save_pretrained(folder)
        tags.backup("ref", only="model")
        tags.save(folder)
    rollouts.begin(model, folder)

    while run["step"] < options.steps:
        tags.backup("good")
        reward = take_step(run, tags, rollouts, spoils=run["step"] == options.bad_step)
        if math.isnan(reward):
            tags.restore("good")
            say(f"step {run['step']}: NaN, rolled back")
            reward = take_step(run, tags, rollouts, spoils=False)
        say(f"step {run['step'] - 1}: reward {reward:.2f}, a patch of {rollouts.patch_share:.1%}")
        if run["step"] % options.save_every == 0:
            tags.save_in_background(folder)
    tags.save(folder)
    say(f"ended at step {run['step']} with the bits {fingerprint(run)}")
    dist.destroy_process_group()


def parse(arguments: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, help="where the checkpoint is, or goes")
    parser.add_argument("--steps", type=int, default=20, help="the step to end at")
    parser.add_argument("--bad-step", type=int, default=3, help="its first try gives NaN")
    parser.add_argument("--save-every", type=int, default=1, help="steps between saves")
    parser.add_argument("--rate", type=float, default=2e-5, help="AdamW's learning rate")
    return parser.parse_args(arguments)


if __name__ == "__main__":
    given = parse()
    if "RANK" not in os.environ:
        raise SystemExit("error: start this with torchrun; --help shows how")
    train(given, int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]), "env://")
