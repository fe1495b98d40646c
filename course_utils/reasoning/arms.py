"""The arms of the intervention: the paper's suppression, and a control for each doubt about it."""

from collections.abc import Sequence
from typing import NamedTuple

from course_utils.reasoning.profiles import Profile

STRENGTHS = (0.1, 0.3, 0.5, 1.0)
RANKS = (1, 2, 3)
# Each control, as tables name it. They are run at strength 1.
CONTROLS = {
    "random": "a random direction",
    "matched": "a matched latent",
    "mean": "held at its mean",
    "substitute": "removed from the reconstruction",
    "forced": "</think> forced, hook off",
}


class Arm(NamedTuple):
    kind: str  # "suppress", "reconstruction", "centred", or one of CONTROLS.
    rank: int = 1  # Which of the top three latents.
    strength: float = 1.0

    @property
    def name(self) -> str:
        """Its folder under traces/."""
        if self in (BASELINE, RECONSTRUCTION):
            return "baseline" if self == BASELINE else self.kind
        return f"{self.kind}-{self.rank}" + f"-at-{self.strength:g}" * (self.kind == "suppress")

    @property
    def label(self) -> str:
        if not self.strength or self == RECONSTRUCTION:
            return "the reconstruction alone" if self.strength else "baseline (α = 0)"
        if self.kind == "centred":
            return f"the centred SAE's no. {self.rank}"
        return f"no. {self.rank}, " + CONTROLS.get(self.kind, f"α = {self.strength:g}")

    @property
    def place(self) -> tuple[int, int, int, float]:
        """Sorts arms as tables list them."""
        kind = ["suppress", *CONTROLS, "reconstruction", "centred"].index(self.kind)
        return max(kind, len(CONTROLS)), self.rank, kind, self.strength


BASELINE, RECONSTRUCTION = Arm("suppress", strength=0.0), Arm("reconstruction")


def arms(profile: Profile, controlled: Sequence[int], centred_control: bool = True) -> list[Arm]:
    """All three latents are suppressed in full. The `controlled` ranks get everything else.

    The centred SAE has as many of its own top latents suppressed.
    """
    found = [*(Arm("suppress", rank) for rank in RANKS), BASELINE, RECONSTRUCTION]
    found += [Arm("centred", rank) for rank in RANKS[: profile.controlled] if centred_control]
    kinds = [kind for kind in CONTROLS if kind != "substitute" or profile.substitution == "yes"]
    for rank in controlled:
        found += [Arm("suppress", rank, a) for a in STRENGTHS[-1 - profile.lower_strengths : -1]]
        found += [Arm(kind, rank) for kind in kinds]
    return found
