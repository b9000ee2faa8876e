"""Ops that a compiled call leaves to PyTorch's own kernels, on Ballast's buffers."""

import copy
import subprocess
import sys

import numpy as np
import pytest

import ballast

torch = pytest.importorskip("torch")
frontend = pytest.importorskip("ballast.frontend")
nn, F = torch.nn, torch.nn.functional

pytestmark = pytest.mark.skipif(not ballast.has_compiler(), reason="needs the compiler")


class Holder(nn.Module):
    def __init__(self, function, **buffers):
        super().__init__()
        self.function = function
        for name, value in buffers.items():
            self.register_buffer(name, value)

    def forward(self, *args):
        return self.function(self, *args)


def check(function, calls, options=None, **buffers):
    """The results, their strides, the state and the random stream have to be eager's very ones."""
    model = Holder(function, **buffers)
    eager, compiled = copy.deepcopy(model), frontend.compile(model, calls[0], **options or {})
    for seed, ours in enumerate(calls):
        outcomes = []
        for run, module, args in ((eager, eager, copy.deepcopy(ours)), (compiled, model, ours)):
            torch.manual_seed(seed)
            with torch.no_grad():
                outcomes.append((run(*args), args, module.state_dict(), torch.get_rng_state()))
        torch.testing.assert_close(outcomes[1], outcomes[0], rtol=0, atol=0, equal_nan=True)
    return compiled


def matrices(*shapes):
    generator = torch.Generator().manual_seed(1)
    return [(torch.randn(shape, generator=generator),) for shape in shapes]


def test_kernels_give_eagers_bits():
    def step(self, x):
        heads = x.view(len(x), 2, 4).transpose(0, 1)[None]
        return [
            F.scaled_dot_product_attention(heads, heads, heads, is_causal=True),
            *(x.topk(3), x.t().sort(descending=True), x[:, ::2].softmax(0), x.exp(), x.mean(0)),
            *(torch.fft.rfft(x), torch.linalg.qr(x), torch.special.i0(x)),
            x.scatter_reduce(0, x.abs().long().clamp(max=1), x, "amax"),
            F.interpolate(x.mul(40).byte()[None, None], scale_factor=2, mode="bilinear"),
            x.view(torch.int32).cumsum(1),
        ]

    check(step, matrices((5, 8), (9, 8)))


def test_random_ops_draw_eagers_stream():
    def step(self, x):
        torch.rand(3)  # Nothing uses these, but they advance the stream.
        self.noise[:, ::2].normal_()
        return [
            *(F.dropout(x, 0.3), F.dropout(x, 0.3), F.dropout(x.t(), 0.5), torch.randn_like(x.t())),
            *(torch.randperm(9), torch.multinomial(x.abs(), 2), torch.randint(9, [len(x)])),
            F.scaled_dot_product_attention(x[None], x[None], x[None], dropout_p=0.4),
            F.rrelu(x, training=True),
        ]

    check(step, matrices((40, 30), (7, 30)), noise=torch.zeros(4, 6))


def test_unused_draws_of_fixed_and_of_varying_sizes():
    def step(self, x):
        torch.rand_like(x)
        torch.rand_like(self.fixed)
        return torch.rand(2)

    check(step, matrices((4,), (5,)), fixed=torch.zeros(3))


def test_a_random_op_sees_the_gaps_of_an_argument():
    ours, theirs = torch.zeros(2, 8, 16)
    compiled = frontend.compile(lambda x: x.normal_(), (ours[:, ::2].t(),))
    for run, x in ((compiled, ours), (torch.Tensor.normal_, theirs)):
        torch.manual_seed(0)
        run(x[:, ::2].t())
    assert ours.equal(theirs)


def test_compiling_draws_nothing():
    torch.manual_seed(0)
    before = torch.get_rng_state()
    frontend.compile(Holder(lambda self, x: torch.randn_like(x.t())), (torch.ones(3, 4),))
    assert torch.get_rng_state().equal(before)


def test_seeding_and_forking_happen_in_each_call():
    def step(self):
        with torch.random.fork_rng(devices=[]):
            first = torch.rand(2)
        second = torch.rand(2)
        torch.manual_seed(5)
        return first, second, torch.rand(2)

    check(step, [(), ()])


def test_a_generator_of_the_module():
    model = Holder(lambda self: torch.rand(3, generator=self.generator))
    model.generator, twin = (torch.Generator().manual_seed(3) for _ in range(2))
    compiled = frontend.compile(model)
    for _ in range(2):
        assert compiled().equal(torch.rand(3, generator=twin))


def test_sizes_and_numbers_that_depend_on_data():
    def step(self, x):
        before = x.nonzero()
        x[x > 1] = 0
        self.seen[x[0] > 0] += 1
        return [
            *(before, x.nonzero(), x[x > 0] * 2, x.round().unique(), x[0].repeat_interleave(2)),
            *(x.abs().long().flatten().bincount(), x[x > 9].sum(), torch.equal(x, x.abs())),
        ]

    check(step, [*matrices((3, 4), (5, 4)), (torch.zeros(3, 4),)], seen=torch.zeros(4))


@torch.library.custom_op("ballast_test::accumulate", mutates_args=("total", "counts"))
def accumulate(total: torch.Tensor, counts: list[torch.Tensor], x: torch.Tensor) -> torch.Tensor:
    ADDRESSES.append(total.data_ptr())
    total.add_(x)
    for count in counts:
        count.add_(1)
    return total * 2


accumulate.register_fake(lambda total, counts, x: torch.empty_like(total))
ADDRESSES = []


def test_a_custom_op_writes_the_modules_memory_and_a_tag_undoes_that():
    def step(self, x):
        return accumulate(self.totals[1], [self.count, self.totals[0, :2]], x)

    model = Holder(step, totals=torch.zeros(2, 3), count=torch.tensor(0))
    compiled = frontend.compile(model, (torch.ones(3),), tags=["start"], in_place=True)
    # With this promise, a restore finds only the writes that the program has marked.
    compiled.store.bind("totals", model.totals, reports_writes=True)
    compiled.store.backup("start")
    assert compiled(torch.ones(3)).tolist() == [2, 2, 2]
    assert (model.totals.tolist(), model.count) == ([[1, 1, 0], [1, 1, 1]], 1)
    assert ADDRESSES.pop() == model.totals[1].data_ptr()
    compiled.store.restore("start")
    assert not model.totals.any() and not model.count


@torch.library.custom_op("ballast_test::keep", mutates_args=())
def keep(x: torch.Tensor) -> torch.Tensor:
    KEPT.append(x)
    if x[0] < 0:
        raise ValueError("the first element is negative")
    return CONSTANT


keep.register_fake(lambda x: x.new_empty(2))
KEPT, CONSTANT = [], torch.ones(2)


def test_a_custom_op_may_keep_its_operands_and_its_results():
    compiled = frontend.compile(Holder(lambda self, x: keep(x + 1).mul_(x)), (torch.ones(2),))
    assert [compiled(torch.full([2], n)).tolist() for n in (2.0, 3.0)] == [[2, 2], [3, 3]]
    with pytest.raises(ballast.Error, match="first element is negative") as raised:
        compiled(torch.full([2], -5.0))
    assert isinstance(raised.value.__cause__, ValueError)
    assert f"{__file__}:" in str(raised.value)
    compiled(torch.zeros(2))
    assert [x[0] for x in KEPT] == [3, 4, -4, 1]
    assert CONSTANT.tolist() == [1, 1]


@torch.library.custom_op("ballast_test::square", mutates_args=())
def square(x: torch.Tensor) -> torch.Tensor:
    return (x @ x).float()


square.register_fake(lambda x: x.new_empty(2, 2))


@torch.library.custom_op("ballast_test::look_up", mutates_args=())
def look_up(x: torch.Tensor) -> torch.Tensor:
    return torch.from_numpy(TABLE)


look_up.register_fake(lambda x: x.new_empty(4))
TABLE = np.arange(4, dtype=np.float32)


def test_a_custom_ops_result_may_be_over_an_array_that_it_keeps():
    check(lambda self, x: (look_up(x) + 1).exp(), matrices((2,), (2,)))
    assert TABLE.tolist() == [0, 1, 2, 3]


def test_a_custom_op_runs_under_the_models_autocast():
    def step(self, x):
        with torch.autocast("cpu"):
            narrow = square(x)
        return narrow, square(x)

    check(step, matrices((2, 2)))


def test_a_fake_kernel_that_is_wrong_or_missing():
    compiled = frontend.compile(Holder(lambda self, x: square(x)), (torch.ones(3, 3),))
    with pytest.raises(ballast.Error, match=r"shape \[3, 3\], but its fake kernel gave"):
        compiled(torch.ones(3, 3))

    @torch.library.custom_op("ballast_test::bare", mutates_args=())
    def bare(x: torch.Tensor) -> torch.Tensor:
        return x + 1

    with pytest.raises(ballast.Error, match=r"ballast_test\.bare.*register_fake"):
        frontend.compile(Holder(lambda self, x: bare(x)), (torch.ones(3),))


def test_overlapping_operands_behave_as_in_eager():
    def step(self, x):
        x[:, 1:] = x[:, :-1]
        self.state.unfold(0, 2, 1).mul_(2)

    check(step, matrices((3, 4)), state=torch.ones(5))
    compiled = frontend.compile(Holder(lambda self, x: x[1:].copy_(x[:-1])), (torch.ones(4),))
    with pytest.raises(ballast.Error, match="single memory location"):
        compiled(torch.ones(4))


def test_kernels_and_updates_in_channels_last_copy_nothing():
    def step(self, x):
        y = F.conv2d(x, self.weight).relu_()
        self.weight.mul_(0.5)
        return F.batch_norm(y, self.mean, self.variance, training=True).sum()

    weight, x = (torch.randn(n, 3, 3, 3).to(memory_format=torch.channels_last) for n in (4, 2))
    buffers = {"weight": weight, "mean": torch.zeros(4), "variance": torch.ones(4)}
    assert check(step, [(x,), (x + 1,)], {"in_place": True}, **buffers).remarks == []


def test_one_program_convolves_batches_of_any_size(loads):
    weight = torch.randn(4, 4, 3)
    check(lambda self, x: F.conv1d(x, self.weight), matrices((2, 4, 8), (17, 4, 40)), weight=weight)
    assert len(loads) == 1


def test_the_gradients_of_an_lstm():
    def step(model, x):
        return torch.autograd.grad(model(x)[0].sum(), list(model.parameters()))

    args = nn.LSTM(3, 2), torch.randn(2, 1, 3)
    torch.testing.assert_close(frontend.compile(step, args)(*args), step(*args))


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.BatchNorm2d(4),
        lambda: nn.BatchNorm2d(4).eval(),
        lambda: nn.GroupNorm(2, 4),
        lambda: nn.InstanceNorm2d(4, affine=True, track_running_stats=True),
        lambda: nn.LayerNorm(3),
    ],
)
def test_the_gradients_of_a_norm_with_wider_weights_than_its_input(make):
    def step(self, x):
        with torch.enable_grad(), torch.autocast("cpu", torch.bfloat16):
            y = self.layers(x)
            return y.detach(), torch.autograd.grad(y.float().sin().sum(), [*self.parameters()])

    model = Holder(step)
    model.layers = nn.Sequential(nn.Conv2d(2, 4, 3), make())
    calls = matrices((2, 2, 5, 5), (3, 2, 5, 5))
    eager, compiled = copy.deepcopy(model), frontend.compile(model, calls[0])
    for args in calls:
        ours, theirs = (compiled(*args), model.state_dict()), (eager(*args), eager.state_dict())
        torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


def test_a_clone_of_state_is_no_breach_of_the_in_place_guarantee():
    def step(self, x):
        old = self.total.clone(), x.to(copy=True)
        self.total.add_(x.neg_())
        return old

    check(step, matrices(3, 3), {"in_place": True}, total=torch.ones(3))


@pytest.mark.parametrize(
    "step", [lambda self, i: self.rows[i].exp(), lambda self, i: self.rows[0, i : i + 1].exp()]
)
def test_a_position_is_checked_although_only_a_kernel_uses_it(step):
    compiled = frontend.compile(Holder(step, rows=torch.zeros(2, 2)), (torch.tensor(0),))
    with pytest.raises(ballast.Error, match="out of bounds"):
        compiled(torch.tensor(2))


def test_a_slice_between_related_positions_can_be_broadcast():
    def step(self, x, at):
        last = at - 1
        return [
            *(x * self.rows[at : at + 1], x * self.rows[last:at], x * self.rows[at + 1 : at + 2]),
            *(x + self.rows[at : at + x.shape[0]], self.rows.narrow(0, at - 7, 2)),
        ]

    calls = [(torch.ones(3, 2), torch.tensor(1)), (torch.ones(4, 2), torch.tensor(3))]
    check(step, calls, rows=torch.arange(16.0).view(8, 2))


def test_a_position_is_read_again_after_a_write():
    def step(self):
        first, following, moved = self.at.item(), self.at + 1, self.at + 1
        moved.mul_(2)
        items = [first, moved.item()]
        self.at.view(1).cumsum_(0).add_(2)
        return [*items, self.at.item(), following.item()]

    check(step, [(), ()], at=torch.tensor(1))


def test_a_scalar_mask():
    def step(self, x):
        total = x.sum()
        total[total < 0] = 0
        return total, x[x.sum() > 0]

    check(step, [(torch.ones(3),), (-torch.ones(3),)])


def test_booleans_are_viewed_as_bytes():
    check(lambda self, x: (x > 0).t().view(torch.uint8).cumsum(0), matrices((3, 4), (5, 4)))
    with pytest.raises(ballast.Error, match="written afterwards"):
        check(lambda self, x: (x > 0).view(torch.uint8).zero_(), matrices((3,)))
    with pytest.raises(ballast.Error, match="nothing as booleans"):
        check(lambda self, x: x.byte().view(torch.bool), matrices((3,)))


def test_compile_does_without_torch_mlir():
    script = (
        "import sys; sys.modules['torch_mlir'] = None\n"
        "import torch; from ballast import frontend\n"
        "model, x = torch.nn.Linear(2, 2), torch.ones(2)\n"
        "assert frontend.compile(model, (x,))(x).equal(model(x))\n"
        "frontend.export(model, (x,))"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "frontend.export needs the package torch-mlir" in run.stderr.splitlines()[-1]
