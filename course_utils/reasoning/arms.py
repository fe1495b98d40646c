"""The arms of the intervention: the paper's suppression, and a control for each doubt about it."""

from typing import NamedTuple

from course_utils.reasoning.profiles import Profile

STRENGTHS = (0.1, 0.3, 0.5, 1.0)
RANKS = (1, 2, 3)
# Each control, as tables name it. A run has them all at strength 1.
CONTROLS = {
    "random": "a random direction",
    "matched": "a matched latent",
    "mean": "held at its mean",
    "substitute": "removed from the reconstruction",
    "forced": "</think> forced, hook off",
}


class Arm(NamedTuple):
    kind: str  # "suppress", "reconstruction", or one of CONTROLS.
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
        return f"no. {self.rank}, " + CONTROLS.get(self.kind, f"α = {self.strength:g}")

    @property
    def place(self) -> tuple[bool, int, int, float]:
        """Sorts arms as tables list them."""
        kinds = ["suppress", *CONTROLS, "reconstruction"]
        return self == RECONSTRUCTION, self.rank, kinds.index(self.kind), self.strength


BASELINE, RECONSTRUCTION = Arm("suppress", strength=0.0), Arm("reconstruction")


def arms(profile: Profile) -> list[Arm]:
    """All three latents are suppressed in full. The first `controlled` get everything else."""
    found = [BASELINE, RECONSTRUCTION, *(Arm("suppress", rank) for rank in RANKS)]
    for rank in RANKS[: profile.controlled]:
        found += [Arm("suppress", rank, strength) for strength in STRENGTHS[:-1]]
        found += [Arm(kind, rank) for kind in CONTROLS]
    return found
