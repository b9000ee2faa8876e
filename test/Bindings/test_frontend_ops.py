"""Each way of viewing, writing and computing, against eager."""

import copy

import pytest

import ballast

torch = pytest.importorskip("torch")
pytest.importorskip("torch_mlir")
frontend = pytest.importorskip("ballast.frontend")
F = torch.nn.functional

pytestmark = pytest.mark.skipif(not ballast.has_compiler(), reason="needs the compiler")
in_each_way = pytest.mark.usefixtures("each_way")

# In each, `a` and `b` are 4x6 floats, and `i` holds 2, 0 and 3.
CASES = {
    "views": [
        lambda a, b, i: a.narrow(1, 1, 3).t()[::2].unsqueeze(0).mul_(2),
        lambda a, b, i: a.view(2, 2, 6).permute(2, 0, 1)[-1].squeeze().sub_(1),
        lambda a, b, i: a.diagonal(1).copy_(b[:, 0]),
        lambda a, b, i: a[1:].as_strided((2, 2), (7, 2)).neg_(),
        lambda a, b, i: (a.t() + 1).as_strided((3,), (5,), 1),
        lambda a, b, i: a.unfold(1, 2, 3).add_(1),
        lambda a, b, i: [part.add_(at) for at, part in enumerate(a.split([1, 2, 3], 1))],
        lambda a, b, i: [part.add_(at) for at, part in enumerate((*a.unbind(), *b.chunk(4, 1)))],
        lambda a, b, i: (a[0].expand(3, 6), a.add_(1)),
        lambda a, b, i: (a[3:1].add_(1), a[-9:9, 7:].sum(), a[-9:9].add_(1)),
        lambda a, b, i: a.view(torch.int32).bitwise_and_(0x7FFF0000).view(torch.uint8),
        lambda a, b, i: torch.view_as_real(torch.view_as_complex(a.view(4, 3, 2))[1]).zero_(),
        lambda a, b, i: a.clone().t_().unsqueeze_(1)[2].add_(1),
        lambda a, b, i: a.narrow(0, i[0], 2).add_(b[i[1]]),
        lambda a, b, i: a[i[0] - 3].fill_(b[0, 0]),
        lambda a, b, i: a.fill_diagonal_(7),
    ],
    "indices": [
        lambda a, b, i: a.index_put_((i - 4,), b[:3]),
        lambda a, b, i: a.index_put_((i[:, None] // 2, i), b[:3, :3], accumulate=True),
        lambda a, b, i: a.view(4, 1, 6).__setitem__((i, slice(None), i), b[:3, :1]),
        lambda a, b, i: a.view(1, 4, 6)[:, i[:, None], i],
        lambda a, b, i: a.__setitem__(b > 0, 3),
        lambda a, b, i: a.index_copy_(1, i, b[:, :3]).index_fill_(0, i[:1], 5),
        lambda a, b, i: a.index_add_(1, i // 2, b[:, 3:], alpha=2),
        lambda a, b, i: a.scatter_(1, i[None], b).scatter(0, i[None], 1.5),
        lambda a, b, i: a.scatter_(-1, i.expand(3, 3), b).gather(0, i[:, None].expand(3, 5)),
        lambda a, b, i: a.scatter_(0, (i // 2)[:, None].expand(3, 6), b),
        lambda a, b, i: a.scatter_add_(0, i[:, None] // 2, b),
        lambda a, b, i: (a.gather(1, i[:, None]), a.index_select(1, i), F.embedding(i, a)),
        lambda a, b, i: (a.cumsum(1), i.cumprod(0), (a > 0).cumsum(0), b.cumsum_(0)),
    ],
    "updates": [
        lambda a, b, i: torch.add(a[0], b[1], alpha=3, out=a[2]),
        lambda a, b, i: torch.mm(a, b.t(), out=torch.empty(0)),
        lambda a, b, i: torch.max(a[:3], 1, out=(b[0, :3], i)),
        lambda a, b, i: torch.arange(3, out=i),
        lambda a, b, i: torch._foreach_addcmul_([a[0], a[1]], [b[0], b[1]], [b[2], b[3]], [2, 3]),
        lambda a, b, i: torch._foreach_mul_([a, b], torch._foreach_norm([b, a])),
        lambda a, b, i: torch._foreach_copy_([a[0], i], torch._foreach_add([b[0], i], 1)),
        lambda a, b, i: a.clamp_(-0.5, 0.5).addcdiv_(b, b.abs() + 1, value=0.1).sigmoid_(),
        lambda a, b, i: a.masked_fill_(b < 0, -1).tril_().pow_(2).add_(b.double()),
        lambda a, b, i: a[:, :4].addmm_(b, b.t()),
        lambda a, b, i: (F.silu(a, inplace=True), i.remainder_(2), i.copy_(b[0, :3] * 9)),
    ],
    "compute": [
        lambda a, b, i: (F.layer_norm(a, [6], b[0], b[1]), F.gelu(a), a.softmax(0), a.var(1)),
        lambda a, b, i: (F.cross_entropy(a[:3], i), F.normalize(a), F.rms_norm(a, [6])),
        lambda a, b, i: (torch.cat([a, b]), torch.stack([a, b], 2), a.flip(0), F.pad(a, (1, 2))),
        lambda a, b, i: (F.max_pool2d(a[None, None], 2), torch.einsum("ij,kj", a, b)),
        lambda a, b, i: (a * b[0, 0].item(), (i + i[0].item() // 3).int(), 1 - a, 2**a, i / 2),
        lambda a, b, i: (a * torch.tensor([[1.5]]), a.where(torch.tensor([True, False] * 3), 0)),
        lambda a, b, i: (a.argmax(1), (a > 0).any(), (a > -9).all(1), (i + 250).byte() > 100),
        lambda a, b, i: (a.half() * 0.999, a.bfloat16().sum(), a.new_zeros(2), a.repeat(2, 1)),
    ],
    "corners": [
        lambda a, b, i: (a.log().clamp(0, 1), a.log().maximum(b), b.minimum(a.log()), 1 / (a * 0)),
        lambda a, b, i: (a.log().argmax(1), a.log().min(0), F.relu6(a.log())),
        lambda a, b, i: (a.sign() // 0.1, (a * 1e6).fmod(0.3), a.double() * 0.1, 0.1 - a.double()),
        lambda a, b, i: (-(i + 2**60), (i - 2**60) // 3, (i - 3).fmod(2), (i + 999) ** 6, i ^ 1),
        lambda a, b, i: (i.byte().add_(250) * 0.5, torch.cat([i.byte() + 250, i]), i >> 1),
        lambda a, b, i: (a.index_add_(0, i[:0], b[:0]), torch.as_tensor([a[0, 0], b[1, 1]])),
    ],
}


class Cases(torch.nn.Module):
    """One program for many cases saves compile time. Each has arguments of its own."""

    def __init__(self, cases):
        super().__init__()
        self.cases = cases

    def forward(self, arguments):
        return [case(*each) for case, each in zip(self.cases, arguments, strict=True)]


@pytest.mark.parametrize("kind", CASES)
@in_each_way
def test_equals_eager(kind):
    torch.manual_seed(0)
    model = Cases(CASES[kind])
    ours = [(torch.randn(4, 6), torch.randn(4, 6), torch.tensor([2, 0, 3])) for _ in model.cases]
    theirs = copy.deepcopy(ours)
    results = frontend.compile(model, (ours,))(ours)
    for case, *pairs in zip(model.cases, results, ours, model(theirs), theirs, strict=True):
        line = case.__code__.co_firstlineno
        torch.testing.assert_close(
            pairs[:2], pairs[2:], equal_nan=True, msg=lambda x, at=line: f"line {at}: {x}"
        )


# Each gets 2**14 numbers from 1 to 2, whose running sum soon stops growing in 16 bits.
SUMS = [
    lambda x: (x.norm(), x.mean(), x.var(), (x / 4).sum(), x.logsumexp(0)),
    lambda x: (F.normalize(x, dim=0), F.cosine_similarity(x, x.flip(0), 0), x.softmax(0)),
    lambda x: (F.avg_pool2d(x.view(1, 1, 128, 128), 64), x[:15].prod()),
    lambda x: (x[None] @ x[:, None], F.conv1d(x.view(1, 1, -1), x.view(1, 1, -1))),
]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@in_each_way
def test_sums_of_16_bit_floats_keep_their_precision(dtype):
    torch.manual_seed(0)
    x = (1 + torch.rand(2**14)).to(dtype)
    model, arguments = Cases(SUMS), [(x.clone(),) for _ in SUMS]
    exact = model([(x.double(),)] * len(SUMS))
    results = frontend.compile(model, (arguments,))(arguments)
    torch.testing.assert_close(results, exact, check_dtype=False, rtol=2**-6, atol=0)


@in_each_way
def test_a_sum_counts_past_the_precision_of_its_type():
    arguments = [(torch.ones(2**25),)]
    assert frontend.compile(Cases([torch.mean]), (arguments,))(arguments) == [1]


@in_each_way
def test_small_arguments_keep_their_precision():
    cases = [torch.expm1, torch.log1p, torch.sinh, torch.asinh, torch.atanh, F.softplus]
    cases += [F.elu, F.selu, F.celu, F.logsigmoid, F.mish]
    cases.append(lambda x: F.gelu(x, approximate="tanh"))
    x = torch.tensor([-1e-12, 1e-9, -1e-5, 0.3, -0.9], dtype=torch.float64)
    model, arguments = Cases(cases), [(x.clone(),) for _ in cases]
    results = frontend.compile(model, (arguments,))(arguments)
    torch.testing.assert_close(results, model(arguments), rtol=1e-12, atol=0)


def test_a_crash_of_torch_mlir_is_an_unsupported_op(monkeypatch):
    """Its passes crash on the greatest of some bytes, which is why they are not asked for it."""
    monkeypatch.setattr("ballast.frontend._ops.lowering.REDUCTIONS", {})
    monkeypatch.setattr(
        "ballast.frontend._ops.lowering.LOWERED", {torch.ops.aten.max, torch.ops.aten.flip}
    )
    x = torch.tensor([1, 200], dtype=torch.uint8)
    with pytest.raises(ballast.Error, match=r"unsupported op aten\.max"):
        frontend.export(Cases([torch.max]), ([(x,)],))
    assert "linalg" in frontend.export(Cases([lambda x: x.short().flip(0)]), ([(x,)],))
