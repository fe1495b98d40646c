"""Find an SAE's Star Wars latent, confirm it on other prompts, and note it in the SAE's folder.

    python data/recipes/find_star_wars_latent.py data/saes/gpt2-layer9-resid

The search ranks latents by their mean peak activation on the first prompt of each SEARCH pair,
minus that on the second. It never looks at the model's output, which notebook 04 goes on to test.
All prompts are model-written, and notebook 04 uses none of them.
"""

import json
import sys
from pathlib import Path

from course_utils.activations import latent_activations
from course_utils.models import load_gpt2_with_sae
from course_utils.prompts import tokenize
from course_utils.reference.ablation import peak_activation
from course_utils.reference.latents import contrast_latents

SEARCH = [
    ("The old Jedi lived alone in the desert", "The old hermit lived alone in the desert"),
    ("She switched on her lightsaber", "She switched on her flashlight"),
    ("My nephew dressed up as Darth Vader", "My nephew dressed up as Count Dracula"),
    ("We rewatched Star Wars on Sunday", "We rewatched Star Trek on Sunday"),
    ("A model of the Millennium Falcon sat on the desk", "A model of the Titanic sat on the desk"),
    ("Yoda spoke slowly to his pupil", "Gandalf spoke slowly to his pupil"),
    ("The Sith had returned at last", "The Vikings had returned at last"),
    ("Two stormtroopers guarded the door", "Two policemen guarded the door"),
    ("He grew up on Tatooine", "He grew up on Tasmania"),
    ("They blew up the Death Star", "They blew up the old bridge"),
    ("Anakin lost his temper again", "Hamlet lost his temper again"),
    ("Chewbacca repaired the engine", "Scotty repaired the engine"),
]
CONFIRM = [
    ("The costume was meant to be Obi-Wan Kenobi", "The costume was meant to be Albus Dumbledore"),
    ("Emperor Palpatine addressed the senate", "Emperor Augustus addressed the senate"),
    ("Her favourite film is The Empire Strikes Back", "Her favourite film is The Sound of Music"),
    ("A squadron of X-wings flew overhead", "A squadron of Spitfires flew overhead"),
    ("Princess Leia hid the plans", "Princess Diana hid the letters"),
    ("Boba Fett collected the bounty", "Jesse James collected the bounty"),
    ("The Ewoks built huts in the forest", "The hobbits built huts in the forest"),
    ("Han Solo owed money to Jabba", "Indiana Jones owed money to a rival"),
    ("Lucasfilm announced a new trilogy", "Marvel announced a new trilogy"),
    ("Luke Skywalker stared at the sunset", "Captain Kirk stared at the sunset"),
    ("R2-D2 rolled down the corridor", "A Dalek rolled down the corridor"),
    ("The Clone Wars lasted three years", "The Korean War lasted three years"),
    ("Kylo Ren took off his mask", "Bruce Wayne took off his mask"),
    ("A Wookiee can live for centuries", "A tortoise can live for centuries"),
    ("The Padawan bowed to her teacher", "The apprentice bowed to her teacher"),
    ("They landed on the ice planet Hoth", "They landed on the dwarf planet Pluto"),
]


def main(folder: Path) -> None:
    model, sae, *_ = load_gpt2_with_sae(folder)
    sides = [tokenize(model, side, sae) for side in zip(*SEARCH, strict=True)]
    peaks = [
        (latent_activations(model, sae, t) * mask[..., None])[:, 1:].amax(1) for t, mask in sides
    ]
    ranked = contrast_latents(*peaks, k=5).tolist()

    sides = [tokenize(model, side, sae) for side in zip(*CONFIRM, strict=True)]
    star_wars, other = (
        peak_activation(latent_activations(model, sae, tokens)[..., ranked[0]], mask)
        for tokens, mask in sides
    )
    found = {
        "latent": ranked[0],
        "search_gaps": {i: round((peaks[0] - peaks[1])[:, i].mean().item(), 1) for i in ranked},
        "confirmation": {
            "pairs": len(CONFIRM),
            "star_wars_higher": int((star_wars > other).sum()),
            "fires_on_star_wars": int((star_wars > 0).sum()),
            "fires_on_other": int((other > 0).sum()),
            "mean_peak_star_wars": round(star_wars.mean().item(), 1),
            "mean_peak_other": round(other.mean().item(), 1),
        },
    }
    text = json.dumps(found, indent=2)
    (folder / "star_wars_latent.json").write_text(text + "\n", "utf-8")
    print(text)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
