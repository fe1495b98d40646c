"""How the paper trains a TopK SAE (notebook 05)."""

import torch
from jaxtyping import Float
from torch import Tensor

from course_utils.reference.sae import topk_encode


def k_schedule(step: int, steps_in_epoch: int, k_start: int, k_end: int) -> int:
    """K at `step`, which counts from 0 through the whole of training.

    K falls in a straight line from `k_start`, and reaches `k_end` halfway through the first epoch.
    It stays there. Round to the nearest whole number.
    """
    return round(k_start + (k_end - k_start) * min(1.0, 2 * step / steps_in_epoch))


def topk_training_step(
    x: Float[Tensor, "batch d_in"],
    weights: dict[str, Tensor],
    optimizer: torch.optim.Optimizer,
    k: int,
    centred: bool = True,
) -> float:
    """Take one step of `optimizer` on the batch's mean of |x_hat - x|², and return that loss.

    `weights` holds W_enc [d_in, d_sae], b_enc, W_dec [d_sae, d_in] and b_dec: the tensors that the
    optimizer updates. After the step, scale each latent's decoder direction to length 1, in place.
    If `centred`, the encoder reads x - b_dec. If not, it reads x. The decoder adds b_dec in both.
    """
    centre = weights["b_dec"] if centred else torch.zeros_like(weights["b_dec"])
    z = topk_encode(x, weights["W_enc"], weights["b_enc"], centre, k)
    loss = (z @ weights["W_dec"] + weights["b_dec"] - x).square().sum(1).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    with torch.no_grad():
        weights["W_dec"] /= weights["W_dec"].norm(dim=1, keepdim=True)
    return loss.item()
