"""Find each token's top k latents, which is most of the cost of training a TopK SAE.

A product in bfloat16 or int8 is too rough to learn from, but good enough to draw up a shortlist.
Only the shortlist is then computed in float32, and the top k are taken from that.
"""

import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import embedding_bag

Selection = tuple[Float[Tensor, "batch k"], Int[Tensor, "batch k"]]
WORTH_A_SHORTLIST = 48  # With fewer latents than this for each place, one exact product is faster.


def top_latents(
    x: Float[Tensor, "batch d_in"],
    W: Float[Tensor, "d_sae d_in"],
    b: Float[Tensor, " d_sae"],
    k: int,
    dtype: torch.dtype,
    scratch: Tensor,
) -> Selection:
    """The k largest entries of x Wᵀ + b in each row, unsorted, and where they are.

    `scratch` is float32 memory to reuse: fresh memory of that size is slow to fault in.
    """
    places = k + max(16, k // 2)
    scores = scratch.resize_(len(x), len(W))
    if dtype == torch.float32 or len(W) < WORTH_A_SHORTLIST * places:
        return wide_topk(torch.addmm(b, x, W.T, out=scores), k)
    if dtype == torch.int8:
        _int8_product(x, W, b, out=scores)
    else:
        scores = scores.view(-1).view(dtype)[: scores.numel()].view(scores.shape)
        torch.addmm(b.to(dtype), x.to(dtype), W.to(dtype).T, out=scores)
    shortlist = wide_topk(scores, places)[1]
    values, chosen = (row_dots(x, W, shortlist) + b[shortlist]).topk(k, sorted=False)
    return values, shortlist.gather(1, chosen)


def wide_topk(scores: Float[Tensor, "batch width"], k: int, group: int = 16) -> Selection:
    """`topk` in two rounds: the k best scores lie in the k groups with the best maxima."""
    groups = scores.shape[1] // group
    if groups < 4 * k:
        return scores.topk(k, sorted=False)
    columns = torch.arange(scores.shape[1], device=scores.device)
    grouped = scores[:, : group * groups].unflatten(1, (group, groups))
    best = grouped.amax(1).topk(k, sorted=False).indices
    members = (best[:, None] + groups * columns[:group, None]).flatten(1)
    members = torch.cat([members, columns[group * groups :].expand(len(scores), -1)], dim=1)
    values, chosen = scores.gather(1, members).topk(k, sorted=False)
    return values, members.gather(1, chosen)


@torch.enable_grad()
def row_dots(
    x: Float[Tensor, "batch d_in"], W: Float[Tensor, "d_sae d_in"], rows: Int[Tensor, "batch k"]
) -> Float[Tensor, "batch k"]:
    """x[i] · W[rows[i, j]]. The gradient of `embedding_bag` is this, without copying the rows."""
    weights = x.new_zeros(rows.shape).requires_grad_()
    total = embedding_bag(rows, W, per_sample_weights=weights, mode="sum")
    return torch.autograd.grad(total, weights, x)[0]


def _int8_product(
    x: Float[Tensor, "batch d_in"],
    W: Float[Tensor, "d_sae d_in"],
    b: Float[Tensor, " d_sae"],
    out: Float[Tensor, "batch d_sae"],
) -> None:
    """About x Wᵀ + b, by oneDNN's integer product for x86, on as many latents as fit the cache."""
    # A few dimensions of a residual stream are far larger than the rest. Let W bear half of that.
    spread = x.abs().amax(0).sqrt().clamp(min=1e-12)
    x = x / spread
    x_step = max(x.abs().max().item(), 1e-12) / 127
    x_bytes = (x / x_step + 128).round().to(torch.uint8)
    for rows, bias, part in zip(W.split(1024), b.split(1024), out.split(1024, 1), strict=True):
        scaled = rows * spread
        # Seven bits, since AVX2 adds two products in sixteen.
        steps = scaled.abs().amax(1).clamp(min=1e-12) / 63
        W_bytes = scaled.div_(steps[:, None]).round_().to(torch.int8)
        packed = torch.ops.onednn.qlinear_prepack(W_bytes, None)
        inputs = (x_bytes, x_step, 128, packed, steps, torch.zeros_like(steps).long(), bias)
        part.copy_(torch.ops.onednn.qlinear_pointwise(*inputs, 1.0, 0, out.dtype, "none", [], ""))
