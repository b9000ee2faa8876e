"""Whole training steps, beside the same steps in eager."""

import copy
import functools
import math

import pytest

import ballast

torch = pytest.importorskip("torch")
frontend = pytest.importorskip("ballast.frontend")
nn, F, optim = torch.nn, torch.nn.functional, torch.optim
assert_close = torch.testing.assert_close

pytestmark = pytest.mark.skipif(not ballast.has_compiler(), reason="needs the compiler")


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


class Trainer:
    def __init__(self, model, make_optimizer=optim.AdamW, make_scheduler=None, **options):
        self.model, self.optimizer = model, make_optimizer(model.parameters(), lr=0.01)
        self.scheduler = make_scheduler and make_scheduler(self.optimizer)
        self.every, self.set_to_none = options.get("every", 1), options.get("set_to_none", True)
        self.count = 0

    def compute_loss(self, x, y):
        return F.cross_entropy(self.model(x), y)

    def step(self, x, y):
        loss = self.compute_loss(x, y)
        loss.backward()
        self.count += 1
        if self.count % self.every == 0:
            nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
            self.optimizer.step()
            self.optimizer.zero_grad(set_to_none=self.set_to_none)
            if self.scheduler:
                self.scheduler.step()
        return loss.item()

    def describe(self):
        grads = [weight.grad for weight in self.model.parameters()]
        moments = list(self.optimizer.state.values())
        return self.model.state_dict(), grads, moments, self.optimizer.param_groups[0]["lr"]


def make_mlp():
    torch.manual_seed(1)
    return nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 3, bias=False))


def make_batches(count, *shape):
    return [
        (torch.randn(4 + at % 2, *shape), torch.randint(3, [4 + at % 2])) for at in range(count)
    ]


def follow(ours, theirs, batches, between=lambda trainer: None, **options):
    """Makes the steps compiled and eagerly, with the same random numbers."""
    compiled = frontend.compile(ours.step, batches[0], **options)
    for at, batch in enumerate(batches):
        losses = []
        for trainer, step in ((ours, compiled), (theirs, theirs.step)):
            torch.manual_seed(at)
            losses.append(step(*batch))
            between(trainer)
        assert_close(*losses, rtol=1e-4, atol=1e-5)
    return compiled


def test_a_small_llama(loads):
    transformers = pytest.importorskip("transformers")

    class Llama(Trainer):
        def compute_loss(self, x, y):
            return self.model(input_ids=x, labels=y).loss

    sizes = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 1, "vocab_size": 32}
    config = transformers.LlamaConfig(
        **sizes, num_attention_heads=2, num_key_value_heads=1, attention_dropout=0.1
    )
    model = transformers.LlamaForCausalLM(config).train()
    batches = [(torch.randint(32, (2, 5 + at % 3)),) * 2 for at in range(20)]
    follow(Llama(copy.deepcopy(model)), Llama(model), batches, in_place=True)
    assert len(loads) == 2


class Block(nn.Sequential):
    def __init__(self):
        convolve = functools.partial(nn.Conv2d, 4, 4, 3, padding=1, bias=False)
        super().__init__(
            convolve(), nn.BatchNorm2d(4), nn.ReLU(True), convolve(), nn.BatchNorm2d(4)
        )

    def forward(self, x):
        y = super().forward(x)
        y += x
        return F.relu(y, inplace=True)


def test_a_small_resnet_with_a_scheduler_outside(loads):
    stem = nn.Conv2d(2, 4, 3), nn.MaxPool2d(2)
    model = nn.Sequential(*stem, Block(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 3))
    ours, theirs = Trainer(copy.deepcopy(model)), Trainer(model)
    schedulers = {x: optim.lr_scheduler.StepLR(x.optimizer, 7) for x in (ours, theirs)}
    follow(ours, theirs, make_batches(20, 2, 8, 8), lambda x: schedulers[x].step(), in_place=True)
    assert_close(ours.describe(), theirs.describe(), rtol=1e-3, atol=1e-4)
    assert len(loads) == 2


def warm_up(optimizer):
    return optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min(float(step + 1) / 99, 1 + math.cos(step / 9))
    )


@pytest.mark.parametrize(
    ("make_optimizer", "make_scheduler", "options", "programs"),
    [
        (functools.partial(optim.AdamW, foreach=True), warm_up, {"set_to_none": False}, 2),
        (
            functools.partial(optim.AdamW, fused=True),
            functools.partial(optim.lr_scheduler.OneCycleLR, max_lr=0.1, total_steps=30),
            {},
            2,
        ),
        (functools.partial(optim.SGD, momentum=0.9), None, {"every": 2}, 4),
    ],
)
def test_optimizers(make_optimizer, make_scheduler, options, programs, loads):
    ours, theirs = (Trainer(make_mlp(), make_optimizer, make_scheduler, **options) for _ in "ab")
    follow(ours, theirs, make_batches(7, 4), in_place=True)
    assert_close(ours.describe(), theirs.describe())
    assert ours.describe()[-1] == theirs.describe()[-1]
    assert len(loads) <= programs


def test_a_tag_undoes_a_nan_step_exactly_and_a_checkpoint_resumes(tmp_path):
    def make(batch):
        trainer = Trainer(make_mlp(), make_scheduler=warm_up)
        return trainer, frontend.compile(trainer.step, batch, tags=["good"])

    batches = make_batches(3, 4)
    (ours, compiled), (plain, undisturbed) = make(batches[0]), make(batches[0])
    for x, y in batches:
        compiled.store.backup("good")
        assert math.isnan(compiled(x * math.nan, y))
        compiled.store.restore("good")
        assert_close(ours.describe(), plain.describe(), rtol=0, atol=0)
        assert compiled(x, y) == undisturbed(x, y)
    assert "optimizer.state.model.0.weight.exp_avg" in compiled.store.parameters
    compiled.store.save(tmp_path / "step.safetensors")
    resumed, going_on = make(batches[0])
    going_on.store.load(tmp_path / "step.safetensors")
    assert going_on(*batches[0]) == undisturbed(*batches[0])
    assert_close(resumed.describe(), plain.describe(), rtol=0, atol=0)


def test_the_model_and_the_optimizer_as_arguments():
    def step(model, optimizer, x):
        optimizer.zero_grad()
        model(x).square().mean().backward()
        optimizer.step()

    ours, theirs, x = Trainer(make_mlp()), Trainer(make_mlp()), torch.randn(3, 4)
    compiled = frontend.compile(step, (ours.model, ours.optimizer, x))
    for _ in range(3):
        compiled(ours.model, ours.optimizer, x), step(theirs.model, theirs.optimizer, x)
    assert_close(ours.describe(), theirs.describe())


class Scale(torch.autograd.Function):
    @staticmethod
    def forward(context, x, weight):
        context.save_for_backward(x, weight)
        return x * weight.contiguous()

    @staticmethod
    def backward(context, grad):
        x, weight = context.saved_tensors
        return grad * weight, 3 * (grad * x).sum(0)


scale = Scale.apply


def with_function(model, x):
    return scale(Scale.apply(model[0](x), model[0].bias), model[0].bias).sum()


def with_checkpoint(model, x, *, use_reentrant):
    def layers(x):
        return model(F.dropout(x))

    return torch.utils.checkpoint.checkpoint(layers, x, use_reentrant=use_reentrant).square().sum()


def with_autocast(model, x):
    with torch.autocast("cpu"):
        return model(x).float().square().sum()


def with_penalty(model, x):
    (grad,) = torch.autograd.grad(model(x).sum(), x, create_graph=True)
    return grad.square().sum()


def with_data(model, x):
    loss = model(x).sum()
    model[2].weight.data = model[2].weight.data.sign()
    model[0].bias.data.mul_(2)
    return loss + model(x).sum()


@pytest.mark.parametrize(
    "compute_loss",
    [
        with_function,
        functools.partial(with_checkpoint, use_reentrant=False),
        functools.partial(with_checkpoint, use_reentrant=True),
        with_autocast,
        with_penalty,
        with_data,
    ],
)
def test_gradients_are_eagers(compute_loss):
    def run(prepare):
        model, x = make_mlp(), torch.randn(3, 4, requires_grad=True)
        model[0].weight.register_hook(lambda grad: grad * 2)
        step = prepare(lambda x: compute_loss(model, x).backward(), (x,))
        step(x), step(x)
        return x.grad, [weight.grad for weight in model.parameters()]

    assert_close(run(frontend.compile), run(lambda step, _: step))


def test_a_call_without_backward_runs_as_under_no_grad():
    model = make_mlp()

    def step(x, trains):
        loss = model(x).sum()
        if trains:
            loss.backward()
        else:
            model[0].bias.zero_()
        return torch.is_grad_enabled()

    compiled = frontend.compile(step, (torch.ones(4), False))
    assert [compiled(torch.ones(4), trains) for trains in (False, True, False)] == [0, 1, 0]
    assert model[0].bias.grad is not None
    with torch.no_grad(), pytest.raises(ballast.Error, match="does not require grad"):
        compiled(torch.ones(4), True)


class Branching(torch.autograd.Function):
    forward = staticmethod(lambda context, x: x * 2)
    backward = staticmethod(lambda context, grad: grad if grad.sum() > 0 else -grad)


def overwrite(x):
    y = x.exp()
    y.add_(1)
    y.sum().backward()


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (overwrite, r"modified by an inplace operation(.|\n)*y.sum\(\).backward"),
        (lambda x: Branching.apply(x).sum().backward(), r"tensor's data.*\n.*grad.sum\(\) > 0"),
        (lambda x: optim.SGD([x]).step(), "optimizer's state cannot be found"),
    ],
)
def test_what_cannot_be_recorded_is_refused_with_its_cause(step, message):
    x = torch.ones(2, requires_grad=True)
    with pytest.raises(ballast.Error, match=message):
        frontend.compile(step, (x,))
    assert x.grad is None


def test_a_gradient_is_not_dropped_at_an_argument():
    x = torch.ones(2, requires_grad=True) * 2
    with pytest.raises(ballast.Error, match="go on through 'x', into a graph from before"):
        frontend.compile(lambda x: x.sum().backward(), (x,))


@pytest.mark.parametrize("asks", [lambda _: torch.is_grad_enabled(), lambda x: x.requires_grad])
def test_a_step_that_asks_whether_autograd_is_on(asks):
    def run(compile_step):
        model = make_mlp()

        def step(x):
            loss = model(x).sum()
            if model.training and asks(loss):
                loss.backward()

        step, grads = compile_step(step), []
        for is_training, has_grad in [(1, 0), (1, 1), (0, 1), (1, 0), (1, 1)]:
            model.train(bool(is_training))
            with torch.set_grad_enabled(bool(has_grad)):
                step(torch.ones(2, 4))
            grads.append(copy.deepcopy(model[0].weight.grad))
        return grads

    compiling = torch.no_grad()(lambda step: frontend.compile(step, (torch.ones(2, 4),)))
    assert_close(run(compiling), run(lambda step: step))


def test_a_checkpoint_from_before_the_first_milestone(tmp_path, traces):
    milestones = functools.partial(optim.lr_scheduler.MultiStepLR, milestones=[5])
    ours, theirs = (Trainer(make_mlp(), optim.SGD, milestones) for _ in "ab")
    batches = make_batches(8, 4)
    compiled = follow(ours, theirs, batches[:2])
    compiled.store.save(tmp_path / "early.safetensors")
    for batch in batches[2:]:
        compiled(*batch)
    assert len(traces) <= 4
    assert ours.describe()[-1] == 0.01 * 0.1
    compiled.store.load(tmp_path / "early.safetensors")
    assert (ours.describe()[-1], ours.scheduler.last_epoch) == (0.01, 2)
    assert_close(ours.describe(), theirs.describe())


def test_an_optimizer_that_branches_on_a_tensor_is_shown():
    with pytest.raises(ballast.Error, match=r"(?s)radam\.py.*tensor's data.*called from .*test_"):
        frontend.compile(Trainer(make_mlp(), optim.RAdam).step, make_batches(1, 4)[0])


def test_a_checkpoint_has_the_rate_that_a_scheduler_outside_has_set(tmp_path):
    first, second = Trainer(make_mlp()), Trainer(make_mlp())
    (batch,) = make_batches(1, 4)
    compiled = frontend.compile(first.step, batch, tags=["start"])
    compiled.store.backup("start")
    first.optimizer.param_groups[0].update(lr=0.5, betas=(0.5, 0.75))
    compiled.store.save(tmp_path / "run.safetensors")
    store = frontend.compile(second.step, batch, tags=["start"]).store
    store.load(tmp_path / "run.safetensors")
    store.restore("start")
    assert second.optimizer.state_dict() == first.optimizer.state_dict()
