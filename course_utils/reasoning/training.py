"""The train stage: four SAEs from one stream of activations, on one process or several."""

import time
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float, Int
from sae_lens.saes.sae import SAEMetadata
from torch import Tensor
from tqdm.auto import tqdm

from course_utils.devices import shortlist_dtype
from course_utils.files import replacing
from course_utils.reasoning.profiles import Profile
from course_utils.reasoning.replies import TRAINING_ARMS
from course_utils.reasoning.residual import reply_activations
from course_utils.reasoning.run import Run, processes
from course_utils.reference.training import k_schedule
from course_utils.sae_folder import save_topk_sae
from course_utils.sae_step import TopKTrainer, initial_weights, unit_scale

CHECKPOINT_SECONDS = 60
SAMPLE_TOKENS = 8192  # For the first weights.


class Recipe(NamedTuple):
    modes: tuple[str, ...]
    batch: int
    epochs: int
    seed: int


class _Text(NamedTuple):
    problem: str
    mode: str
    tokens: Int[np.ndarray, " token"]


def recipes(profile: Profile) -> dict[str, Recipe]:
    """The paper's two SAEs, and two controls."""
    thinking = Recipe(("thinking",), profile.thinking_batch, profile.thinking_epochs, profile.seed)
    return {
        "thinking": thinking,
        "nothinking": Recipe(
            ("nothinking",), profile.nothinking_batch, profile.nothinking_epochs, profile.seed
        ),
        "shared": thinking._replace(modes=("thinking", "nothinking")),
        "second-seed": thinking._replace(seed=profile.seed + 1),
    }


def train_stage(run: Run) -> None:
    state, buffers = processes(), _buffers(run)

    @lru_cache(maxsize=1)  # A run that fits in one buffer needs one pass of the model.
    def load(number: int) -> tuple[Tensor, Tensor]:
        return _own_activations(run, buffers[number], state.process_index, state.num_processes)

    learners = {
        name: _Learner(run, recipe, buffers) for name, recipe in recipes(run.profile).items()
    }
    checkpoint, done = run.path / "saes" / "checkpoint.pt", 0
    if checkpoint.exists():
        done, saved = torch.load(checkpoint, "cpu", weights_only=True, mmap=True)
        for name, learner in learners.items():
            learner.trainer.restore(*saved.pop(name))
    turns = len(buffers) * max(learner.recipe.epochs for learner in learners.values())
    due = time.monotonic() + CHECKPOINT_SECONDS
    for turn in tqdm(range(done, turns), "Training SAEs", turns, initial=done, unit=" buffers"):
        for learner in learners.values():
            learner.learn(turn, *load(turn % len(buffers)))
        if state.is_main_process and (started := time.monotonic()) >= due:
            states = {name: learner.trainer.state() for name, learner in learners.items()}
            with replacing(checkpoint) as scratch, scratch.open("wb") as file:
                torch.save([turn + 1, states], file)
            # At the paper's size a checkpoint is over 20 GB: spend a twentieth of the time on them.
            due = time.monotonic() + max(CHECKPOINT_SECONDS, 20 * (time.monotonic() - started))
    if state.is_main_process:
        for name, learner in learners.items():
            learner.save(run, name)
        checkpoint.unlink(missing_ok=True)


def _buffers(run: Run) -> list[list[_Text]]:
    """The training replies in order of problem, cut into lots of at most `buffer` tokens."""
    place = {problem: number for number, problem in enumerate(run.ids("Training"))}
    texts = [
        _Text(trace.problem, mode, np.array(trace.tokens, dtype=np.int32))
        for arm, mode in TRAINING_ARMS.items()
        for trace in run.read_traces(arm)
    ]
    buffers: list[list[_Text]] = [[]]
    held = 0
    for text in sorted(texts, key=lambda text: place[text.problem]):
        if (held := held + len(text.tokens)) > run.profile.buffer:
            buffers.append([])
            held = len(text.tokens)
        buffers[-1].append(text)
    return buffers


def _own_activations(
    run: Run, texts: list[_Text], rank: int, ranks: int
) -> tuple[Float[Tensor, "own d"], Int[Tensor, " token"]]:
    """One process's share of the activations, and for each token its row there, or -1."""
    lengths = torch.tensor([len(text.tokens) for text in texts])
    mine = (torch.arange(len(texts)) % ranks == rank).repeat_interleave(lengths)
    own, width = texts[rank::ranks], run.reasoner.model.config.hidden_size
    rows = torch.empty(int(mine.sum()), width, dtype=torch.bfloat16, device=run.device)
    parts = rows.split([len(text.tokens) for text in own])
    prompts = [run.prompt(text.problem, text.mode) for text in own]
    for number, x in reply_activations(run.reasoner, prompts, [t.tokens.tolist() for t in own]):
        parts[number].copy_(x)
    return rows, torch.where(mine, mine.cumsum(0) - 1, -1)


class _Learner:
    """One SAE. Every process draws the same batches, so their number does not change the result."""

    def __init__(self, run: Run, recipe: Recipe, buffers: list[list[_Text]]) -> None:
        self.recipe, self.buffers, self.profile = recipe, buffers, run.profile
        texts = [[text for text in buffer if text.mode in recipe.modes] for buffer in buffers]
        self.steps = [sum(len(text.tokens) for text in lot) // recipe.batch for lot in texts]
        if not self.steps[0]:
            raise ValueError(
                f"The {' and '.join(recipe.modes)} training replies do not fill one batch of "
                f"{recipe.batch} tokens. Start a new run with more training problems."
            )
        enough = np.cumsum([len(text.tokens) for text in texts[0]]).searchsorted(SAMPLE_TOKENS)
        sample = _own_activations(run, texts[0][: enough + 1], 0, 1)[0].float()
        self.scale = unit_scale(sample)
        weights = initial_weights(
            sample / self.scale, run.profile.latents, run.profile.k_start, recipe.seed
        )
        if processes().num_processes > 1:  # Two machines need not find the same eigenvectors.
            for tensor in (*weights, self.scale):
                torch.distributed.broadcast(tensor, 0)
        self.trainer = TopKTrainer(weights, run.profile.learning_rate, shortlist_dtype(run.device))

    def learn(self, turn: int, rows: Float[Tensor, "own d"], row_of: Int[Tensor, " token"]) -> None:
        recipe, trainer, profile = self.recipe, self.trainer, self.profile
        epoch, number = divmod(turn, len(self.buffers))
        if epoch >= recipe.epochs:
            return
        texts = self.buffers[number]
        wanted = np.repeat([t.mode in recipe.modes for t in texts], [len(t.tokens) for t in texts])
        order = np.random.default_rng([recipe.seed, turn]).permutation(wanted.nonzero()[0])
        first = epoch * sum(self.steps) + sum(self.steps[:number])
        batches = row_of[order].split(recipe.batch)[: self.steps[number]]
        for step, batch in enumerate(batches, first):
            k = k_schedule(step, sum(self.steps), profile.k_start, profile.k)
            if len(own := batch[batch >= 0]):
                trainer.backward(rows[own].float() / self.scale, k)
            if processes().num_processes > 1:
                for gradient in trainer.gradients:
                    torch.distributed.all_reduce(gradient.mul_(len(own) / recipe.batch))
            trainer.update()

    def save(self, run: Run, name: str) -> None:
        weights = self.trainer.weights.scaled(self.scale)
        if not all(weight.half().isfinite().all() for weight in weights):
            raise ValueError("Training diverged. Start a new run with a lower learning rate.")
        hook = f"blocks.{run.profile.layer}.hook_resid_post"
        metadata = SAEMetadata(model_name=run.profile.model, hook_name=hook, prepend_bos=False)
        save_topk_sae(weights, run.profile.k, metadata, run.path / "saes" / name, half=True)
