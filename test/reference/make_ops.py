"""Writes data/ops.safetensors: each op's result and gradients from PyTorch in float64, at awkward sizes.

test/tensor/ops.test.ts builds the same cases under the same names.
"""

from pathlib import Path

import torch
from safetensors.torch import save_file

torch.manual_seed(0)
tensors = {}


def case(name, op, *shapes, spread=1.0):
    inputs = [(spread * torch.randn(shape)).double().requires_grad_() for shape in shapes]
    result = op(*inputs)
    seed = torch.randn(result.shape).double()
    result.backward(seed)
    tensors.update({f"{name}/result": result, f"{name}/seed": seed})
    for i, x in enumerate(inputs):
        tensors.update({f"{name}/input{i}": x, f"{name}/gradient{i}": x.grad})


def rope(x):
    half = x.shape[2] // 2
    positions = torch.tensor([0, 1, 2, 700, 1]).double()
    angles = (positions[:, None] * 0.5 ** torch.arange(half).double())[:, None, :]
    low, high = x[..., :half], x[..., half:]
    return torch.cat([low * angles.cos() - high * angles.sin(), high * angles.cos() + low * angles.sin()], -1)


def attention(segments):
    """Each segment is (queries, the key rows that its last query sees)."""

    def op(q, k, v):
        seen = [keys[: len(keys) - count + i + 1] for count, keys in segments for i in range(count)]
        mask = torch.zeros(len(seen), len(k), dtype=torch.bool)
        for row, keys in enumerate(seen):
            mask[row, keys] = True
        q, k, v = (x.transpose(0, 1) for x in (q, k, v))
        return torch.nn.functional.scaled_dot_product_attention(q, k, v, mask, enable_gqa=True).transpose(0, 1)

    return op


def stats(x):
    return torch.stack([x.logsumexp(-1), -(x.softmax(-1) * x.log_softmax(-1)).sum(-1)])


def masked_stats(x):
    return stats(x + torch.tensor([0, -1e30, 0, -1e30, -1e30]).double())


def rms_norm(x, weight):
    return torch.nn.functional.rms_norm(x, weight.shape, weight, 1e-5)


for op in ("add", "sub", "mul"):
    case(op, getattr(torch, op), (3, 7), (3, 7))
    case(f"{op} a row", getattr(torch, op), (2, 3, 7), (7,))
    case(f"{op} a column", getattr(torch, op), (5, 3), (5, 1))
case("scale", lambda x: -2.5 * x + 3, (11,))
case("exp", torch.exp, (11,))
case("clamp", lambda x: x.clamp(-0.5, 0.7) + x, (19,))
case("maximum", torch.maximum, (19,), (19,))
case("reused", lambda x: x * x + x.exp() * x, (3, 5))
for m, k, n in [(1, 1, 1), (7, 13, 5), (13, 3, 35), (3, 131, 9)]:
    case(f"matmul {m}x{k}x{n}", lambda a, b: a @ b, (m, k), (k, n))
    case(f"matmul {m}x{k}x{n} A", lambda a, b: a.T @ b, (k, m), (k, n))
    case(f"matmul {m}x{k}x{n} B", lambda a, b: a @ b.T, (m, k), (n, k))
    case(f"matmul {m}x{k}x{n} AB", lambda a, b: a.T @ b.T, (k, m), (n, k))
case("matmul batched", lambda a, b: a @ b, (2, 3, 4, 5), (2, 3, 5, 3))
for name, shape in [("one", (1, 1)), ("rows", (37, 9)), ("heads", (3, 2, 33))]:
    case(f"rmsNorm {name}", rms_norm, shape, shape[-1:])
case("swiglu", lambda gate, up: torch.nn.functional.silu(gate) * up, (5, 13), (5, 13), spread=4)
case("swiglu extreme", lambda gate, up: torch.nn.functional.silu(gate) * up / 1e4, (17,), (17,), spread=100)
for size in (2, 6, 34):
    case(f"rope {size}", rope, (5, 3, size))
case("softmax", lambda x: x.softmax(-1), (3, 2, 11))
case("softmaxStats", stats, (5, 37), spread=3)
case("softmaxStats one", stats, (2, 1))
case("softmaxStats wide", stats, (1, 1031))
case("softmaxStats extreme", stats, (3, 17), spread=60)
case("softmaxStats masked", masked_stats, (3, 5))
case("attention one", attention([(1, [0])]), (1, 1, 2), (1, 1, 2), (1, 1, 2))
tree = [(4, [0, 1, 2, 3]), (3, [0, 1, 4, 5, 6]), (1, [0, 1, 4, 7]), (7, list(range(8, 15)))]
case("attention tree", attention(tree), (15, 6, 10), (15, 2, 10), (15, 2, 10))
long = [(139, list(range(139))), (7, list(range(131)) + list(range(139, 146)))]
case("attention long", attention(long), (146, 2, 6), (146, 1, 6), (146, 1, 6))
case("permute", lambda x: x.permute(2, 0, 3, 1), (2, 3, 4, 5))
case("concat", lambda *parts: torch.cat(parts), (2, 3), (1, 3), (4, 3))
case("reshape", lambda x: x.reshape(3, 4), (2, 6))
case("broadcast", lambda x: x.expand(2, 3, 5), (3, 1))
case("sumRows", lambda x: x.sum(-1, keepdim=True), (3, 7))
case("sumAll", lambda x: x.sum().reshape(1), (3, 7))
case("gather", lambda x: x[[4, 0, 4, 2]], (5, 3))
case("scatter", lambda x: torch.zeros(5, 3).double().index_add(0, torch.tensor([4, 0, 4, 2]), x), (4, 3))
case("take", lambda x: x.flatten()[[14, 3, 3]], (5, 3))

# Three steps of AdamW, of which the first two are clipped. The vector does not decay.
matrix, vector = (torch.randn(shape).double().requires_grad_() for shape in [(3, 5), (7,)])
groups = [{"params": [matrix], "weight_decay": 0.1}, {"params": [vector], "weight_decay": 0}]
optimiser = torch.optim.AdamW(groups, lr=0.05, betas=(0.8, 0.95), eps=1e-3)
parameters = {"matrix": matrix, "vector": vector}
tensors.update({f"adamw/{name}": x.clone() for name, x in parameters.items()})
for step, size in enumerate([3, 1, 0.01]):
    for name, x in parameters.items():
        x.grad = (size * torch.randn(x.shape)).double()
        tensors[f"adamw/{name}/gradient{step}"] = x.grad.clone()
    torch.nn.utils.clip_grad_norm_([matrix, vector], 1.5)
    optimiser.step()
tensors.update({f"adamw/{name}/result": x for name, x in parameters.items()})

save_file(
    {name: x.detach().float().contiguous() for name, x in tensors.items()},
    Path(__file__).parent / "data/ops.safetensors",
)
