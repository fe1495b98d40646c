"""What checks are written with: call the student's function, compare, and explain a failure."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from course_utils.checks import Answer, CheckFailed

SQUEEZED = "With one prompt the shape is wrong: a bare squeeze() drops the batch dimension too."


def call(function: Answer, *args: Any, **kwargs: Any) -> Any:
    """Call `function`, insisting that it returns something and leaves its tensors as they were."""
    inputs = [value for value in (*args, *kwargs.values()) if isinstance(value, Tensor)]
    before = [tensor.detach().clone() for tensor in inputs]
    try:
        result = function(*args, **kwargs)
    except Exception as error:
        if inputs:
            error.add_note(f"  input shapes: {[tuple(tensor.shape) for tensor in before]}")
        raise
    finally:  # The inputs may be shared with later checks, so undo any change.
        changed = [pair for pair in zip(before, inputs, strict=True) if not torch.equal(*pair)]
        shown = [{"before": old, "after": new.detach().clone()} for old, new in changed]
        for old, new in changed:
            new.data = old
    require(result is not None, "It returned None: is a `return` missing?")
    require(
        not changed, "It changed its input in place: work on a copy.", given=next(iter(shown), None)
    )
    unpacked = type(result).__module__ != "torch.return_types"
    require(unpacked, "That is a pair of tensors: choose `.values` or `.indices`.", actual=result)
    return result


def call_for_tensor(function: Answer, *args: Any, **kwargs: Any) -> Tensor:
    """As `call`, for a result that later cells use as a tensor."""
    result = call(function, *args, **kwargs)
    require(isinstance(result, Tensor), f"Return a tensor, not a {type(result).__name__}.")
    return result


def call_with_too_few(function: Answer, *args: Any) -> Any:
    """As `call`, where more results are asked for than exist, which `topk` refuses."""
    try:
        return call(function, *args)
    except RuntimeError as error:
        message = f"topk failed when {args[-1]} were asked for: return fewer if there are fewer."
        require("k out of range" not in str(error), message)
        raise


def require_inputs_device(function: Answer, *args: Any) -> None:
    """Fail if `function` would mix CPU tensors with inputs on a GPU. The meta device plays the GPU.

    Meta tensors hold no values, so an answer that reads values stops early and is let through.
    """
    message = "This would fail on a GPU: make each new tensor on the same device as the inputs."
    try:
        result = function(*(a.to("meta") if isinstance(a, torch.Tensor) else a for a in args))
    except Exception as error:
        require("expected device" not in str(error), message)
    else:
        require(result.is_meta, message)


def require_gradients(result: Tensor, **inputs: Tensor) -> None:
    """Fail unless `result` can be differentiated with respect to each of `inputs`."""
    for name, value in inputs.items():
        reached = result.requires_grad and (
            torch.autograd.grad(result.sum(), value, retain_graph=True, allow_unused=True)[0]
            is not None
        )
        require(reached, f"No gradient reaches {name}, so this cannot be trained: avoid .detach().")


def require(
    condition: bool | Tensor,
    message: str,
    *,
    given: Any = None,
    expected: Any = None,
    actual: Any = None,
) -> None:
    """Fail with `message`, and whichever of input, expected and actual are known."""
    if not condition:
        shown = {"input": given, "expected": expected, "actual": actual}
        lines = [f"  {label + ':':9} {_show(v)}" for label, v in shown.items() if v is not None]
        raise CheckFailed("\n".join([message, *lines]))


def expect(
    actual: Any,
    expected: Any,
    *,
    given: Any,
    mistakes: Mapping[str, Any] | None = None,
    otherwise: str = "The values are not the expected ones.",
    tolerance: float = 1e-4,
) -> None:
    """Fail unless the numbers agree. `mistakes` maps a message to the wrong result it explains."""
    if close(actual, expected, tolerance):
        return
    got, wanted = _numbers(actual), _numbers(expected)
    if got is None:
        otherwise = f"Numbers were expected, but this is a {type(actual).__name__}."
    elif wanted is not None and got.shape != wanted.shape:
        otherwise = f"The shape is {tuple(got.shape)}, and should be {tuple(wanted.shape)}."
    elif not got.isfinite().all():
        otherwise = (
            "The result holds NaN or infinity: look for a division by zero or an empty mean."
        )
    named = (text for text, wrong in (mistakes or {}).items() if close(actual, wrong, tolerance))
    message = next(named, otherwise)
    if got is not None and wanted is not None and got.shape == wanted.shape and got.numel() > 30:
        # The start of a large result may well be right, so show where it is furthest off.
        worst = [int(i) for i in torch.unravel_index((got - wanted).abs().argmax(), got.shape)]
        expected, actual = (f"{_show(side[tuple(worst)])} at {worst}" for side in (wanted, got))
    require(False, message, given=given, expected=expected, actual=actual)


def expect_parts(result: Any, *names: str) -> tuple[Any, ...]:
    """The parts of a result that should be a tuple with one entry for each of `names`."""
    fits = isinstance(result, tuple | list) and len(result) == len(names)
    require(fits, f"Return a tuple of {len(names)}: ({', '.join(names)}).", actual=result)
    return tuple(result)


def close(a: Any, b: Any, tolerance: float = 1e-4) -> bool:
    """Whether two numbers, lists, arrays or tensors have the same shape and values."""
    x, y = _numbers(a), _numbers(b)
    if x is None or y is None or x.shape != y.shape:
        return False
    return torch.allclose(x, y, rtol=tolerance, atol=tolerance)


def as_lists(value: Any) -> Any:
    """Any nesting of tuples, lists, arrays and tensors, as plain lists."""
    if isinstance(value, tuple | list):
        return [as_lists(part) for part in value]
    return value.tolist() if hasattr(value, "tolist") else value


def _numbers(value: Any) -> Tensor | None:
    try:
        return torch.tensor(as_lists(value), dtype=torch.float64)
    except (TypeError, ValueError, RuntimeError):
        return None


def _show(value: Any) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{name} = {_show(part)}" for name, part in value.items())
    if isinstance(value, tuple):
        return f"({', '.join(map(_show, value))})"
    numbers = None if isinstance(value, str | bool) else _numbers(value)
    if numbers is None:
        return str(value)[:400]
    if numbers.numel() > 30:
        return f"shape {tuple(numbers.shape)}, starting {_show(numbers.flatten()[:6])}"
    if numbers.ndim == 0:
        return f"{numbers.item():.5g}"
    return f"[{', '.join(map(_show, numbers))}]"
