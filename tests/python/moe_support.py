"""Block-scaled fp8 and the expert layer, written in PyTorch."""

import torch
import torch.nn.functional as F

from ops_support import swiglu

E4M3 = torch.float8_e4m3fn
BLOCK = 128


def spread(scale, like, block_rows):
    """Each block's scale, for every element of `like`."""
    full = scale.repeat_interleave(block_rows, -2).repeat_interleave(BLOCK, -1)
    return full[..., : like.shape[-2], : like.shape[-1]]


def quantise(x, block_rows=1, pow2=False):
    """q and its scales."""
    x = x.float()
    whole = F.pad(x.abs(), (0, -x.shape[-1] % BLOCK, 0, -x.shape[-2] % block_rows))
    amax = whole.unflatten(-1, (-1, BLOCK)).unflatten(-3, (-1, block_rows)).amax((-3, -1))
    scale = amax.clamp_min(1e-4) / torch.full_like(amax, 448)
    if pow2:
        scale = scale.double().log2().ceil().exp2().float()
    return (x / spread(scale, x, block_rows)).clamp(-448, 448).to(E4M3), scale


def dequantise(q, scale, block_rows=1):
    """In f64, which is exact."""
    return q.double() * spread(scale, q, block_rows).double()


def difference(x, y):
    """1 − 2Σxy/Σ(x²+y²): 0 for equal tensors, and 1 for unrelated ones."""
    x, y = x.double(), y.double()
    return float(1 - 2 * (x * y).sum() / (x * x + y * y).sum())


def groups_of(counts):
    """Each row's group, if group g has counts[g] rows and is padded to a multiple of 128."""
    rows = [[g] * count + [-1] * (-count % BLOCK) for g, count in enumerate(counts)]
    return torch.tensor(sum(rows, []), dtype=torch.int32)


def grouped_product(a, b, group):
    """a[m]·b[group[m]]ᵀ, and 0 for padding, whatever it holds."""
    return sum(torch.where((group == g)[:, None], a, 0) @ b[g].T for g in range(len(b)))


def route(logits, k, renormalize):
    experts = logits.sort(stable=True, descending=True).indices[:, :k]
    weights = logits.softmax(-1).gather(-1, experts)
    return experts, weights / weights.sum(-1, keepdim=True) if renormalize else weights


def expert_layer(x, logits, w1, w2, k, renormalize):
    """Every expert on every token, weighted by 0 where it is not chosen."""
    shares = torch.zeros_like(logits).scatter(-1, *route(logits, k, renormalize))
    return torch.einsum("te,etd->td", shares, swiglu(x @ w1.mT) @ w2.mT)
