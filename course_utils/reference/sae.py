"""An SAE's equations, and the measures by which it is judged (notebook 03)."""

import torch
from jaxtyping import Float
from torch import Tensor


def toy_forward(
    features: Float[Tensor, "batch feature"],
    W: Float[Tensor, "feature d"],
    b: Float[Tensor, " feature"],
) -> Float[Tensor, "batch feature"]:
    """Store the features as x = features W, and read them back as ReLU(x Wᵀ + b)."""
    return (features @ W @ W.T + b).relu()


def relu_encode(
    x: Float[Tensor, "... d_in"],
    W_enc: Float[Tensor, "d_in d_sae"],
    b_enc: Float[Tensor, " d_sae"],
    b_dec: Float[Tensor, " d_in"],
) -> Float[Tensor, "... d_sae"]:
    """z = ReLU((x - b_dec) W_enc + b_enc), for any number of leading dimensions."""
    return ((x - b_dec) @ W_enc + b_enc).relu()


def decode(
    z: Float[Tensor, "... d_sae"],
    W_dec: Float[Tensor, "d_sae d_in"],
    b_dec: Float[Tensor, " d_in"],
) -> Float[Tensor, "... d_in"]:
    """x_hat = z W_dec + b_dec, for any number of leading dimensions."""
    return z @ W_dec + b_dec


def topk_encode(
    x: Float[Tensor, "... d_in"],
    W_enc: Float[Tensor, "d_in d_sae"],
    b_enc: Float[Tensor, " d_sae"],
    b_dec: Float[Tensor, " d_in"],
    k: int,
) -> Float[Tensor, "... d_sae"]:
    """For each input, keep the k largest entries of (x - b_dec) W_enc + b_enc, then apply ReLU.

    Every other entry is zero. Gradients must flow through the entries that are kept.
    """
    before = (x - b_dec) @ W_enc + b_enc
    values, indices = before.topk(k, dim=-1)
    return torch.zeros_like(before).scatter(-1, indices, values.relu())


def sae_loss(
    x: Float[Tensor, "batch d_in"],
    x_hat: Float[Tensor, "batch d_in"],
    z: Float[Tensor, "batch d_sae"],
    l1: float,
) -> Float[Tensor, ""]:
    """The mean over the batch of |x - x_hat|² + l1 |z|₁, as a tensor that can be differentiated."""
    return ((x - x_hat).square().sum(-1) + l1 * z.abs().sum(-1)).mean()


def variance_explained(x: Float[Tensor, "token d_in"], x_hat: Float[Tensor, "token d_in"]) -> float:
    """1 - (total squared error) / (total squared distance of x from its mean over tokens)."""
    return 1 - ((x - x_hat).square().sum() / (x - x.mean(0)).square().sum()).item()


def loss_recovered(original: float, spliced: float, ablated: float) -> float:
    """Where the `spliced` loss lies on a scale from the `ablated` loss (0) to the `original` (1).

    The result is not clipped to that range.
    """
    return (ablated - spliced) / (ablated - original)
