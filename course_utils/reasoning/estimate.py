"""`--dry-run`: the most tokens, memory and disk that a run can need, without loading any weights."""

from types import SimpleNamespace

from transformers import AutoConfig

from course_utils.devices import default_device
from course_utils.reasoning.arms import RANKS, arms
from course_utils.reasoning.generation import cache_bytes_a_token, rows_that_fit
from course_utils.reasoning.observing import VIEWS
from course_utils.reasoning.problems import HUB, read_source
from course_utils.reasoning.profiles import DIFFICULTIES, PROFILES, TOP, Profile
from course_utils.reasoning.reasoner import chosen_dtype, naming_the_model
from course_utils.reasoning.run import MODES
from course_utils.reasoning.training import recipes

# Known here, so that a run can be planned on a machine that cannot reach the hub.
_PARTS = (
    "hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads",
    "num_key_value_heads", "vocab_size",
)  # fmt: skip
_SHAPES = {
    PROFILES["paper"].model: (3584, 18_944, 28, 28, 4, 152_064),
    PROFILES["colab"].model: (1536, 8960, 28, 12, 2, 151_936),
    PROFILES["smollm3"].model: (2048, 11_008, 36, 16, 4, 128_256),
    PROFILES["pocket"].model: (576, 1536, 30, 9, 3, 49_154),
}
PROMPT_TOKENS = 200  # An allowance: the prompts are not read.
T4_TOKENS_A_SECOND = (600, 1000)  # From its specifications, not from a run.
BYTES_A_STORED_TOKEN = 11  # Its id and its text, in JSON.


def estimate(profile: Profile) -> str:
    if profile.model in _SHAPES:
        shape = SimpleNamespace(**dict(zip(_PARTS, _SHAPES[profile.model], strict=True)))
    else:
        with naming_the_model(profile.model):
            shape = AutoConfig.from_pretrained(profile.model)
    # The larger profiles are meant for a GPU, wherever they are planned.
    auto = (
        "bfloat16" if default_device() == "cpu" and profile.name in ("paper", "colab") else "auto"
    )
    precision = auto if profile.precision == "auto" else profile.precision
    dtype, d = chosen_dtype(precision, default_device()), shape.hidden_size

    counts = {name: _count(profile, name) for name in profile.sources()}
    tested = sum(counts[name] for name in DIFFICULTIES)
    room = (counts["Easy"] // 2, counts["Medium"], counts["Hard"])
    scored, n_arms = (
        sum(min(profile.scored, n) for n in room),
        len(arms(profile, RANKS[: profile.controlled])),
    )
    training = counts["Training"]
    tokens = {
        f"{training:,} training problems in 2 modes": 2 * training * profile.train_length,
        f"{tested:,} test problems in {len(MODES)} modes": len(MODES) * tested * profile.cap,
        f"{scored:,} scored problems in {n_arms} arms": n_arms * scored * profile.cap,
    }
    kv_width = d * shape.num_key_value_heads // shape.num_attention_heads
    block = 2 * d * (d + kv_width) + 3 * d * shape.intermediate_size
    model = (shape.num_hidden_layers * block + 2 * shape.vocab_size * d) * dtype.itemsize
    cache = max(
        rows_that_fit(profile, shape, dtype, length) * (length + PROMPT_TOKENS)
        for length in (profile.cap, profile.train_length)
    ) * cache_bytes_a_token(shape, dtype)
    saes = len(recipes(profile)) * 2 * d * profile.latents  # Their weights, counted in numbers.
    buffers = 4 * profile.buffer * d
    a_reply = profile.cap * profile.k * 6 + profile.latents * 8  # Its codes, and its totals.
    memory = {
        f"generating, in {str(dtype).removeprefix('torch.')}": model + cache,
        "training, with gradients, Adam and two buffers": model + 16 * saes + buffers,
        "observing, in the CPU's memory": 3 * tested * a_reply,
    }
    disk = {
        "traces": sum(tokens.values()) * BYTES_A_STORED_TOKEN,
        "SAEs and observations": 2 * saes + len(VIEWS) * tested * profile.cap * TOP * 2,
        "two checkpoints, while training": 2 * 12 * saes,
        "the model, in the hub's cache": 2 * model // dtype.itemsize,
    }
    return "\n".join(
        [
            f"{profile.model}, block {profile.layer}. At most, if every reply reached its cap:",
            "Tokens to generate",
            *(f"  {count:>14,}  {what}" for what, count in tokens.items()),
            *([_t4_time(sum(tokens.values()))] if profile.name == "colab" else []),
            "Memory for each process, one stage at a time",
            *(f"  {size / 1e9:>11.2f} GB  {what}" for what, size in memory.items()),
            "Disk",
            *(f"  {size / 1e9:>11.2f} GB  {what}" for what, size in disk.items()),
        ]
    )


def _t4_time(tokens: int) -> str:
    slow, fast = T4_TOKENS_A_SECOND
    minutes = f"{tokens / fast / 60:.0f} to {tokens / slow / 60:.0f} minutes"
    return f"  That is {minutes} on a T4, at an estimated {slow:,} to {fast:,} tokens a second"


def _count(profile: Profile, name: str) -> int:
    source, limit = profile.sources()[name]
    if source in HUB:
        return min(limit, sum(part.rows for part in HUB[source]))
    return min(limit, len(read_source(source, name, limit, profile.seed)))
