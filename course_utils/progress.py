"""The last cell of each notebook: which exercises pass, and what the submission still lacks."""

from collections.abc import Mapping, Sequence
from typing import Any

from course_utils.checks import Verdict, judge


def show_progress(names: Mapping[str, Any], exercises: Sequence[str]) -> None:
    """Check each of `exercises` as it is defined in `names`, the notebook's `globals()`."""
    lacking = []
    for number, name in enumerate(exercises, start=1):
        function = names.get(name)
        defined = getattr(function, "__name__", None) == name
        status, message = (
            judge(names[name]) if defined else Verdict("not attempted", "Run its cell.")
        )
        mark, reason = "✓" if status == "passed" else "✗", message.partition("\n")[0]
        print(f"{mark} {number:2}  {name:26}{status}. {reason}".rstrip())
        lacking += [f"exercise {number}"] * (status != "passed")
    if hasattr(names.get("record"), "write_up"):
        lacking += [part.lower() for part in names["record"].write_up().missing]
    print(
        f"\nStill to do: {', '.join(lacking)}." if lacking else "\nEverything checked here is done."
    )
    print("Make sure that your written answers are in, then save the notebook and hand it in.")
