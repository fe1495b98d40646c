"""Faster linear layers for x86 processors.

A float32 product rearranges its weights on every call. Generation multiplies a few rows by the same
weights thousands of times, so rearranging them once saves a quarter of its time or more.
"""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from course_utils.devices import has_onednn


class PackedLinear(nn.Module):
    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.packed, self.bias = (
            torch.ops.mkldnn._reorder_linear_weight(layer.weight, 32),
            layer.bias,
        )

    def forward(self, x: Float[Tensor, "... d_in"]) -> Float[Tensor, "... d_out"]:
        return torch.ops.mkldnn._linear_pointwise(x, self.packed, self.bias, "none", [], "")


def pack_linear_layers(model: nn.Module) -> None:
    """Where that helps, replace each linear layer. The model can then be run but not trained."""
    weight = next(model.parameters())
    if has_onednn(weight.device.type) and weight.dtype == torch.float32:
        for name in [name for name, part in model.named_modules() if isinstance(part, nn.Linear)]:
            model.set_submodule(name, PackedLinear(model.get_submodule(name)))  # type: ignore[arg-type]
