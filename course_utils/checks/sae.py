"""Checks for notebook 03: the equations of an SAE, and the measures of its quality."""

import torch

from course_utils.checks import Answer
from course_utils.checks.expecting import (
    call,
    call_for_tensor,
    expect,
    require,
    require_gradients,
    require_inputs_device,
)
from course_utils.checks.tiny import D_MODEL, D_SAE, tiny_sae

# Worked by hand: x - b_dec is [1, 2], so the pre-activations are [2, -6, 3, 0.5].
X = torch.tensor([[2.0, 1]])
W_ENC = torch.tensor([[1.0, -3, 0, 2], [0, -2, 2, -1]])
B_ENC = torch.tensor([1.0, 1, -1, 0.5])
B_DEC = torch.tensor([1.0, -1])
GIVEN = {"x": X, "W_enc": W_ENC, "b_enc": B_ENC, "b_dec": B_DEC}


def check_toy_forward(function: Answer) -> None:
    features, b = torch.tensor([[2.0, 0, 0]]), torch.tensor([-0.5, 0.25, 1])
    W = torch.tensor([[-1.0, 0], [1, 1], [-0.5, 2]])
    expect(
        call_for_tensor(function, features, W, b),
        [[1.5, 0, 2]],
        given={"features": features, "W": W, "b": b},
        mistakes={
            "A negative value survived: the read-out ends with a ReLU.": [[1.5, -1.75, 2]],
            "The bias is missing.": [[2, 0, 1]],
            "The bias was added after the ReLU: it goes inside.": [[1.5, 0.25, 2]],
            "There is a ReLU on the hidden vector: storing is linear.": [[0, 0.25, 1]],
        },
    )
    # With orthonormal rows nothing interferes, so the features come back with the bias added.
    W, features, b = torch.linalg.qr(torch.randn(7, 3)).Q.T, torch.rand(5, 3), torch.rand(3)
    expect(
        call_for_tensor(function, features, W, b),
        features + b,
        given={"features": features, "b": b},
    )
    # The gradient of the total with respect to W is known too, and shows a use of W left out.
    result = call_for_tensor(function, features, W.requires_grad_(), b.requires_grad_())
    require_gradients(result, W=W, b=b)
    slope = (features.sum(0)[:, None] * W.sum(0) + features.sum(0) @ W).detach()
    otherwise = "No gradient flows through one of the two uses of W: avoid .detach()."
    expect(torch.autograd.grad(result.sum(), W)[0], slope, given={"W": W}, otherwise=otherwise)


def check_relu_encode(function: Answer) -> None:
    expect(
        call_for_tensor(function, X, W_ENC, B_ENC, B_DEC),
        [[2, 0, 3, 0.5]],
        given=GIVEN,
        mistakes={
            "b_dec was not subtracted from the input.": [[3, 0, 1, 3.5]],
            "b_dec was added to the input: subtract it.": [[4, 0, 0, 6.5]],
            "A negative value survived: the ReLU is missing.": [[2, -6, 3, 0.5]],
            "b_enc is missing.": [[1, 0, 4, 0]],
            "b_enc was added after the ReLU: it goes inside.": [[2, 1, 3, 0.5]],
        },
    )
    sae, x = tiny_sae(), torch.randn(3, 5, D_MODEL)
    expect(
        call_for_tensor(function, x, sae.W_enc, sae.b_enc, sae.b_dec),
        sae.encode(x),
        given={"x": x},
        otherwise="On a random SAE this differs from SAELens.",
    )
    weights = (sae.W_enc.requires_grad_(), sae.b_enc, sae.b_dec)
    require_gradients(call_for_tensor(function, x, *weights), W_enc=sae.W_enc)


def check_decode(function: Answer) -> None:
    z, W_dec = torch.tensor([[2.0, 0, 1]]), torch.tensor([[1.0, -2], [5, 5], [3, 1]])
    expect(
        call_for_tensor(function, z, W_dec, B_DEC),
        [[6, -4]],
        given={"z": z, "W_dec": W_dec, "b_dec": B_DEC},
        mistakes={
            "b_dec is missing: the encoder took it away, so the decoder puts it back.": [[5, -3]],
            "b_dec was subtracted: the decoder adds it.": [[4, -2]],
            "The decoder has no ReLU: activations can be negative.": [[6, 0]],
        },
    )
    sae, z = tiny_sae(), torch.rand(3, 5, D_SAE)
    result = call_for_tensor(function, z, sae.W_dec, sae.b_dec)
    expect(
        result,
        sae.decode(z),
        given={"z": z},
        otherwise="On a random SAE this differs from SAELens.",
    )
    require_gradients(call_for_tensor(function, z.requires_grad_(), sae.W_dec, sae.b_dec), z=z)


def check_topk_encode(function: Answer) -> None:
    # With all four above zero, [12, 4, 13, 10.5], ranking by magnitude cannot be the fault.
    expect(
        call_for_tensor(function, X, W_ENC, B_ENC + 10, B_DEC, 2),
        [[12, 0, 13, 0]],
        given=GIVEN | {"b_enc": B_ENC + 10, "k": 2},
        mistakes={
            "Only k - 1 values are left: the k-th largest is kept too.": [[0, 0, 13, 0]],
            "The k values must stay in their own places, with zeros between.": [[13, 12]],
            "b_dec was not subtracted from the input.": [[13, 0, 0, 13.5]],
            "Everything is zero: scatter returns a new tensor, so keep its result.": [[0, 0, 0, 0]],
            "Nothing was dropped: all but the k largest become zero.": [[12, 4, 13, 10.5]],
        },
    )
    by_size = "A large negative value took a place: rank by value, not by magnitude."
    expect(
        call_for_tensor(function, X, W_ENC, B_ENC, B_DEC, 2),
        [[2, 0, 3, 0]],
        given=GIVEN | {"k": 2},
        mistakes={
            by_size: [[0, 0, 3, 0]],
            f"{by_size} The ReLU is missing too.": [[0, -6, 3, 0]],
            f"{by_size} It lost its sign too.": [[0, 6, 3, 0]],
        },
    )
    expect(
        call_for_tensor(function, X, W_ENC, B_ENC, B_DEC, 4),
        [[2, 0, 3, 0.5]],
        given=GIVEN | {"k": 4},
        mistakes={"A negative value survived: apply ReLU to what is kept.": [[2, -6, 3, 0.5]]},
    )
    sae = tiny_sae(k=4)
    x = torch.randn(6, 5, D_MODEL, requires_grad=True)
    result = call_for_tensor(function, x, sae.W_enc, sae.b_enc, sae.b_dec, 4)
    otherwise = (
        "This differs from SAELens on a batch: each input keeps its own k, in the last dimension."
    )
    expect(result, sae.encode(x), given={"x": x, "k": 4}, otherwise=otherwise)
    require_gradients(result, x=x)
    require_inputs_device(function, X, W_ENC, B_ENC, B_DEC, 2)


def check_sae_loss(function: Answer) -> None:
    # The squared errors are 9 and 25, and the latents add up to 3 and 7.
    x_hat, z = torch.randn(2, 3, requires_grad=True), torch.tensor([[1.0, 2, 0, 0], [0, 3, 4, 0]])
    x, l1 = x_hat.detach() + torch.tensor([[1, -2, 2], [0, 3, -4]]), 0.1 + torch.rand(()).item()
    result = call(function, x, x_hat, z.requires_grad_(), l1)
    expect(
        result,
        17 + 5 * l1,
        given={"x - x_hat": x - x_hat, "z": z, "l1": l1},
        mistakes={
            "The error was averaged over dimensions: sum over them.": 17 / 3 + 5 * l1,
            "The penalty was averaged over latents: sum over them.": 17 + 5 * l1 / 4,
            "Both terms were averaged over everything: average over the batch only.": 17 / 3
            + 5 * l1 / 4,
            "The batch was summed: take its mean.": 34 + 10 * l1,
            "The error was summed over the batch: average both terms over it.": 34 + 5 * l1,
            "The penalty was summed over the batch: average both terms over it.": 17 + 10 * l1,
            "That is each input's loss: return their mean.": [9 + 3 * l1, 25 + 7 * l1],
            "The error is a length: square it.": 4 + 5 * l1,
            "The penalty is the L2 norm: the L1 norm adds up the sizes.": 17
            + (5**0.5 + 5) / 2 * l1,
            "The penalty counts latents, which has no gradient: add up their sizes.": 17 + 2 * l1,
        },
    )
    require(isinstance(result, torch.Tensor), "No gradient can flow from a float: drop .item().")
    require_gradients(result, x_hat=x_hat, z=z)


def check_variance_explained(function: Answer) -> None:
    # About the mean [10, -20], the squares add up to 20; about zero, to 1,520. The errors give 4.
    x = torch.tensor([[8.0, -19], [11, -18], [11, -23]])
    x_hat = x + torch.tensor([[1, 0], [1, 1], [1, 0]])
    expect(
        call(function, x, x_hat),
        0.8,
        given={"x": x, "x_hat": x_hat},
        mistakes={
            "The variance was taken about zero, which flatters the SAE: subtract the mean.": 1
            - 4 / 1520,
            "The mean is the wrong one: each dimension has its own, over tokens.": 1 - 4 / 1370,
            "That is the share left unexplained.": 0.2,
            "These are distances: square both the top and the bottom.": 1 - 0.2**0.5,
            "A mean divides by n, and var by n - 1: use sums on both sides.": 1 - 0.2 * 2 / 3,
            "Each token got its own ratio: add up first, and divide once.": 1 - 0.7 / 3,
            "The error was centred too, which forgives a constant offset.": 1 - (2 / 3) / 20,
        },
    )
    x, share = torch.randn(9, 4) * torch.tensor([1, 2, 3, 4]) + 5, torch.rand(()).item()
    x_hat = x.lerp(x.mean(0), share)
    expect(call(function, x, x_hat), 1 - share**2, given={"x": x, "x_hat": x_hat})
    x_hat = x.clone()
    x_hat[:, 0] = x[:, 0].mean()
    otherwise = "Add up over dimensions before dividing, so that a wide dimension counts for more."
    kept = x.var(0)[1:].sum() / x.var(0).sum()
    expect(call(function, x, x_hat), kept, given={"x": x, "x_hat": x_hat}, otherwise=otherwise)


def check_loss_recovered(function: Answer) -> None:
    for share in (0.6 + 0.3 * torch.rand(()).item(), -0.5):
        losses = {"original": 3.0, "spliced": 8 - 5 * share, "ablated": 8.0}
        expect(
            call(function, **losses),
            share,
            given=losses,
            mistakes={
                "That is the share lost: the original loss should give 1.": 1 - share,
                "The scale starts at the ablated loss, not at zero.": 3 / losses["spliced"],
                "The result was clipped: an SAE can do worse than the ablation.": 0,
                "The sign is wrong: a loss below the ablated one is above 0, and a loss above it "
                "is below 0.": -share,
                "Give a fraction, not a percentage.": 100 * share,
            },
        )
