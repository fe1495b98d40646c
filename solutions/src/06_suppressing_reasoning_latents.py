# %% [markdown]
# # 06 · Suppressing reasoning latents: what breaks, and why?
#
# A reasoning model writes to itself between `<think>` and `</think>` before it answers. Cheng et al.
# (*Thinking vs. NoThinking*, arXiv 2608.08168) trained a sparse autoencoder (SAE) on that thinking in
# DeepSeek-R1-Distill-Qwen-7B, and switched off its three most active latents, one at a time. The
# model wrote up to five and a half times as much, repeated itself, dropped its LaTeX, and almost
# never boxed an answer. They drew three conclusions:
#
# 1. reasoning and formatting share their latents;
# 2. a model whose reasoning is blocked compensates by thinking for longer;
# 3. thinking rests on a fragile balance between a few specialised latents.
#
# A large effect is not yet an explanation: hitting a model hard in *any* direction might do the same.
# You will run their experiment, and then the controls that could tell. By the end you will be able
# to:
#
# - edit one latent during generation, in some positions of some sequences only;
# - measure a change in generated text, with an interval that respects the pairing;
# - match each rival explanation with the control that tests it.
#
# Allow about three hours. After each exercise, `check` tries your function on small cases and names the
# likely mistake. Notebook 05 is about the paper's first half; you need not have run it.

# %% tags=["imports"]
import os
import re
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
import torch
from IPython.display import display
from jaxtyping import Bool, Float, Int
from sae_lens import SAE
from torch import Tensor

from course_utils import check, plots
from course_utils.highlights import make_example
from course_utils.playgrounds.traces import trace_reader
from course_utils.rates import show_table, with_intervals
from course_utils.reasoning import claims, figures, scoring
from course_utils.reasoning.arms import BASELINE, STRENGTHS, Arm
from course_utils.reasoning.choosing import open_run
from course_utils.reasoning.intervening import edit_for, target_table, targets
from course_utils.reasoning.observing import load_easy_volumes
from course_utils.reasoning.pipeline import advance
from course_utils.reasoning.replies import try_edits
from course_utils.reasoning.residual import replay, reply_activations
from course_utils.reference.traces import split_reply
from course_utils.word_lists import METACOGNITIVE, UNCERTAINTY

# %% [markdown]
# ## Which weights run
#
# The same code runs at three sizes, called *profiles*.
#
# | Profile | Model | Needs |
# |---|---|---|
# | `pocket` | a 135M imitation, on arithmetic | a CPU: the long stages are recorded |
# | `colab` | R1-Distill-Qwen-1.5B, on competition problems | a free GPU, for up to an hour |
# | `paper` | R1-Distill-Qwen-7B, as in the paper | large GPUs, for days |
#
# `"auto"` means `colab` with a GPU, and `pocket` without. To save time, `colab` gives the lower
# strengths and the controls to the first latent only. **The pocket reasoner learned its style from
# our templates. It lets you practise the method, and is no evidence about R1-Distill.**
#
# The next cell generates the model's ordinary replies and trains the SAE, unless they are recorded or
# notebook 05 has done so. A run is saved as it goes, in Colab on your Google Drive. After a
# disconnect, run the notebook again and it carries on.

# %%
PROFILE = os.environ.get("COURSE_PROFILE", "auto")  # "auto", a profile, or a run's folder

run = open_run(PROFILE)
advance(run, "observe")
reasoner, tokenizer, sae = run.reasoner, run.tokenizer, run.sae("thinking")
print(run.caption)

# %% tags=["solution"]
from course_utils.reasoning.choosing import RECORDED

recorded = run.path == RECORDED  # Guards claims about the recorded run.

# %% [markdown]
# ## 1 · Choose the latents
#
# A latent's *volume* is the sum of its activations over tokens. The paper takes the three with the most
# volume on the easiest of its three sets of problems, called Easy. We do too, but first set aside the
# problems on which the effect will be *scored*, so that the choice cannot be fitted to them.
#
# ### Exercise 1: the top three
#
# **Goal:** choose latents by volume, without looking at the scored problems. **Time:** 5 minutes.
# **Difficulty:** 1 of 3.
#
# <details><summary>Hint</summary>
#
# A Boolean tensor can index rows, and `~` negates it.
#
# </details>

# %% tags=["exercise"]
from course_utils.reference.suppression import choose_latents

# %%
check(choose_latents)

# %%
easy = load_easy_volumes(run)
latents = choose_latents(easy.volume, easy.scored, 3)
print(f"Chosen on {int((~easy.scored).sum())} Easy problems: {latents}")
show_table(target_table(run), "The three latents, each beside the one most like it", run.caption)

# %% tags=["solution"]
assert latents == list(target_table(run)["latent"])

# %% [markdown]
# From here on they are nos. 1, 2 and 3. *Mean* is over all tokens, and *rate* is the share of tokens on
# which the latent fires. Each *matched* latent is the nearest in mean and rate outside these three, and
# will be a control. Several may share one. See how close the match is: the largest latents may have no
# equal, and then that control is a smaller edit than the real one.
#
# ## 2 · The hook
#
# A *hook* is a function that edits a block's output while the model runs. The paper's hook scales a
# latent by $1 - \alpha$, for strengths $\alpha$ of 0.1, 0.3, 0.5 and 1, and only "within the thinking
# block". In a batch, one reply may be thinking while its neighbour is already answering, so that has to
# be decided for each row.
#
# ### Exercise 2: where the hook acts
#
# **Goal:** mark each row's thinking tokens. **Time:** 10 minutes. **Difficulty:** 2 of 3.
#
# The tokens may be on a GPU, so make any new tensor on `tokens.device`.
#
# <details><summary>Hint 1</summary>
#
# Make two masks and combine them: "at or after the prompt's length", and "no closing token so far,
# counting this one".
#
# </details>
# <details><summary>Hint 2</summary>
#
# A running count of closing tokens is 0 exactly where the second holds.
#
# </details>

# %% tags=["exercise"]
from course_utils.reference.suppression import thinking_mask

# %%
check(thinking_mask)

# %% [markdown]
# Here is what there is to remove: each latent on the start of one ordinary reply, wherever your mask
# allows. Beside each is the size of the edit: how far removing it moves these activations, on average,
# as a share of their length. What does each latent seem to respond to? **Predict** what the model will
# do without it.

# %%
problem = run.scored[0]
prompt, reply = run.prompt(problem), run.traces("thinking")[problem].tokens[:200]
((_, x),) = reply_activations(reasoner, [prompt], [reply])
inside = thinking_mask(torch.tensor([prompt + reply]), torch.tensor([len(prompt)]), run.close)
z = sae.encode(x).cpu() * inside[0, len(prompt) :, None]
pieces = [piece or "" for piece in tokenizer.convert_ids_to_tokens(reply)]
print(f"{run.caption}\n{run.message(problem)}")
for number, latent in enumerate(latents, start=1):
    size = z[:, latent].mean() / x.norm(dim=1).mean().cpu()
    label = f"no. {number}, latent {latent}, size {size:.1%}"
    display(make_example(pieces, z[:, latent].tolist(), label))

# %% [markdown]
# The paper gives the new latent, $(1 - \alpha)\,z_i$, but not what goes back into the model. There
# are two readings:
#
# | Reading | The next block receives | At $\alpha = 0$ |
# |---|---|---|
# | subtract | $x - \alpha\, z_i\, W_\text{dec}[i]$ | exactly $x$ |
# | substitute | $\hat{x} - \alpha\, z_i\, W_\text{dec}[i]$ | $\hat{x}$, with all the SAE's error |
#
# We subtract, so that nothing changes but the latent. Substitution comes back as a control.
#
# ### Exercise 3: suppress a latent
#
# **Goal:** remove a share of one latent from the rows that are thinking. **Time:** 10 minutes.
# **Difficulty:** 2 of 3.
#
# During generation the model handles one new token for each sequence, so `x` has a row for each
# sequence. As before, make any new tensor on `x.device`.
#
# <details><summary>Hint</summary>
#
# Work out one number for each row: how much of the direction to remove. Make it zero where `inside`
# is False.
#
# </details>

# %% tags=["exercise"]
from course_utils.reference.suppression import suppress_latent

# %%
check(suppress_latent)

# %% [markdown]
# Now generate with your function as the hook. All six replies share a batch and a seed, so any
# difference between them comes from the edit. Strength 0 must give the same tokens as no hook at all. A
# small edit often changes no token either; if so, try another problem. To keep the wait short, this
# cell stops at 200 tokens.

# %%
number, problem = 1, run.scored[0]  # Try other latents and problems.
hook = partial(suppress_latent, sae=sae, latent=latents[number - 1])
edits = {f"α = {alpha:g}": {problem: partial(hook, strength=alpha)} for alpha in (0, *STRENGTHS)}
live = try_edits(run, {"no hook": {problem: None}} | edits, cap=200)
print(f"{run.caption}\n\n=== no hook ===\n{live['no hook'][0].text}")
for name in edits:
    same = live[name] == live["no hook"]
    print(f"\n=== {name} ===\n{'The same, token for token.' if same else live[name][0].text}")

# %% tags=["solution"]
assert live["α = 0"] == live["no hook"]

# %% [markdown]
# One problem is an anecdote. The next cell answers every scored problem under every edit, each of which
# we call an *arm*. The arm with α = 0 is the *baseline*. A problem has the same seed in all arms, and
# the same limit on its length, the *cap*. On a GPU this takes a while, so read ahead.
#
# It then checks those replies against your functions. If they were sampled under your edit, they should
# be at least as likely with it as without it. The cell prints minus their log-probability, in *nats*,
# so lower means more likely.

# %%
advance(run, "intervene")
print(f"Strength 0 reproduced {scoring.reproduced(run)} of {len(run.scored)} unhooked replies.")

full = partial(suppress_latent, sae=sae, latent=latents[0], strength=1.0)
surprise = {"with your edit": 0.0, "without it": 0.0}
for trace in list(run.traces(Arm("suppress", 1).name).values())[:6]:
    tokens = trace.tokens[:200]
    for name, edit in zip(surprise, (full, None), strict=True):
        logits = replay(reasoner, run.prompt(trace.problem), tokens, edit, thinking_mask).cpu()
        surprise[name] -= logits.log_softmax(1)[range(len(tokens)), tokens].sum().item()
for name, nats in surprise.items():
    print(f"Six replies with no. 1 suppressed cost {nats:.1f} nats {name}.")

# %% tags=["solution"]
if recorded:
    assert scoring.reproduced(run) == len(run.scored)
    assert surprise["with your edit"] < surprise["without it"]

# %% [markdown]
# ## 3 · Six ways to measure a reply
#
# These are the metrics of the paper's Table 5. A *density* is a count per 1,000 tokens.
#
# | Metric | What it counts | Meant to show |
# |---|---|---|
# | Metacognitive density | 16 markers, such as "wait" and "let me" | self-monitoring |
# | Uncertainty density | 9 markers, such as "might" and "probably" | doubt |
# | LaTeX density | formulas, inline or displayed | formal mathematics |
# | Boxed answer | a `\boxed{...}` in the answer | a well-formed conclusion |
# | Output length | thinking tokens | verbosity |
# | Distinct-1 | different tokens as a share of all thinking tokens | repetition, when it is low |

# %%
print("Metacognitive:", ", ".join(METACOGNITIVE))
print("Uncertainty:  ", ", ".join(UNCERTAINTY))

# %% [markdown]
# ### Exercise 4: count markers
#
# **Goal:** count a list's markers in a text. **Time:** 15 minutes. **Difficulty:** 2 of 3.
#
# The paper lists both "wait" and "but wait", and does not say whether "but wait" is one marker or
# two. We count it once. "Maybe" is on both lists, and counts once for each.
#
# <details><summary>Hint 1</summary>
#
# One regular expression with all the markers as alternatives never finds overlapping matches. `\b` is
# the edge of a word.
#
# </details>
# <details><summary>Hint 2</summary>
#
# Alternatives are tried in order, so put long markers first. Wrap them in `(?:...)`, so that `\b`
# applies to them all.
#
# </details>

# %% tags=["exercise"]
from course_utils.reference.trace_metrics import count_markers

# %%
check(count_markers)

# %% [markdown]
# ### Exercise 5: count formulas
#
# **Goal:** count the complete formulas in a text. **Time:** 10 minutes. **Difficulty:** 2 of 3.
#
# A damaged model may open formulas and never close them. Those do not count, and nor do dollar signs.
#
# <details><summary>Hint</summary>
#
# In a raw string, `\\\(` matches a backslash and then a bracket. `.*?` matches as little as it can,
# and with `re.DOTALL` it crosses line breaks.
#
# </details>

# %% tags=["exercise"]
from course_utils.reference.trace_metrics import count_latex

# %%
check(count_latex)

# %% [markdown]
# ### Exercise 6: find the boxed answer
#
# **Goal:** return the contents of the last complete box. **Time:** 15 minutes. **Difficulty:** 3 of 3.
#
# Answers such as `\boxed{\frac{1}{2}}` have braces of their own, so the first `}` is not the end.
#
# <details><summary>Hint 1</summary>
#
# From just inside a box, walk to the right and count open braces. The box ends when the count falls
# to zero. Skip the character after a backslash.
#
# </details>
# <details><summary>Hint 2</summary>
#
# Try the boxes from last to first, and return the first that ends.
#
# </details>

# %% tags=["exercise"]
from course_utils.reference.trace_metrics import last_boxed

# %%
check(last_boxed)

# %% [markdown]
# ### Exercise 7: the six metrics
#
# **Goal:** put them together for one reply. **Time:** 10 minutes. **Difficulty:** 2 of 3.
#
# Use your last three functions, with `METACOGNITIVE` and `UNCERTAINTY`. Also imported above is
# notebook 05's `split_reply(tokens, close, thinking=True)`, which returns the thinking tokens and the
# answer tokens.
#
# <details><summary>Hint</summary>
#
# `text.partition("</think>")[2]` is the answer, and is empty if the block never closed.
#
# </details>

# %% tags=["exercise"]
from course_utils.reference.trace_metrics import reply_metrics

# %%
check(reply_metrics)

# %% [markdown]
# Score every reply. We add what the paper leaves out, whether the answer is right, as judged by the
# library math-verify. Look at the baseline first: a density cannot fall by more than it starts with,
# and the paper reports falls of 30 to 40 for LaTeX.

# %%
scores = scoring.score_arms(run, reply_metrics)
levels = with_intervals(scoring.level_table(scores[BASELINE]), ["metric"], "arm", ".3g")
show_table(levels, f"The baseline on {len(run.scored)} problems, with 95% intervals", run.caption)

# %% [markdown]
# ## 4 · Table 4, with intervals
#
# Problems differ from each other far more than a mild edit changes any one of them. Since every arm
# answers the same problems, that variation can cancel, provided that each problem's two values stay
# together.
#
# A **paired bootstrap** asks how the result would vary with another sample of problems. Draw as many
# problems as you have, with replacement, and compute the change on those. Repeat, and see where the
# middle 95% of the changes lie.
#
# ### Exercise 8: a paired interval
#
# **Goal:** give a change in the mean, with its interval. **Time:** 15 minutes. **Difficulty:** 2 of 3.
#
# <details><summary>Hint 1</summary>
#
# Draw problem numbers, and use the same ones to index both arrays. Make the generator inside the
# function, with a fixed seed, so that every call gives the same interval.
#
# </details>
# <details><summary>Hint 2</summary>
#
# `rng.integers(n, size=(2000, n))` makes all the resamples at once. Take means along the last axis,
# and give the changes to `np.percentile`.
#
# </details>

# %% tags=["exercise"]
from course_utils.reference.trace_metrics import paired_change

# %%
check(paired_change)

# %% [markdown]
# The paper's Table 4 does not say which strength it shows; we compare it with $\alpha = 1$. Every
# entry is a change from the baseline, except that "boxes retained" is the share of the baseline's
# boxes that survive. **Predict** whether the effect grows steadily with the strength, or arrives all
# at once.

# %%
paper = pd.DataFrame(claims.PAPER_TABLE_4, index=["4416", "8893", "28634"]).rename(
    columns=scoring.LABELS
)
show_table(paper, "The paper's Table 4", "R1-Distill-Qwen-7B, the authors' SAE")
effects = scoring.effect_table(scores, paired_change)
table = scoring.readable(effects[effects["kind"] == "suppress"], scoring.TABLE_4)
show_table(table, "This run's Table 4", run.caption)
plots.show(figures.dose_figure(effects), "Dose and response", run.caption, height=620)

# %% tags=["solution"]
unchanged = effects[(effects["strength"] == 0) & (effects["metric"] != "boxed")]
assert (unchanged[["value", "low", "high"]].fillna(0) == 0).all(axis=None)

# %% [markdown]
# Each panel has its own scale, so read its axis beside the paper's table before you call a slope large.
# An interval of no width means that no problem changed by enough to show, and not that none ever would.
# With this many intervals, expect about one in twenty of those with no true effect to miss zero.
#
# Counts can hide what really happened, so read some replies. Find one that the edit changed, and see
# where it first departs from the baseline. Would you describe it as the paper does, as a model trying
# harder?

# %%
trace_reader(run, scores)

# %% [markdown]
# ## 5 · The controls
#
# Each control gives a rival explanation the chance to produce the same effect.
#
# | The rival explanation | The control | The rival gains if |
# |---|---|---|
# | Any push of that size would do it | a **random direction** of the same length | it harms as much |
# | Any large latent would do it | suppress the **matched latent** | it harms as much |
# | The latent is a bias: only its level matters | **hold it at its mean** | only zeroing harms |
# | The SAE's error did it | **the reconstruction**, with and without the latent | both harm |
#
# The figure also has a forced `</think>`, which is explained below. **Predict** which control will look
# most like the real suppression.

# %%
plots.show(
    figures.control_figure(effects), "Full suppression beside each control", run.caption, 760
)

# %% [markdown]
# "The suppression's interval excludes zero and the control's does not" is no test that the two differ.
# For that, compare them directly, problem by problem. Here the control takes the place of the baseline.
# In the reconstruction's row, the reconstruction without the latent is compared with the one that keeps
# it.

# %%
specific = scoring.specific_table(scores, paired_change)
table = scoring.readable(specific, scoring.TABLE_4, ["no.", "against"])
show_table(table, "Suppression against each control", run.caption)

# %% [markdown]
# ### Six effects, or one?
#
# Suppose that an edit does just one thing: it keeps the model from closing its block. The reply runs
# to the cap, so its length soars. It never reaches an answer, so it has no box. And Distinct-1 falls
# in any long text, because common tokens recur. You can see that last step in replies that nobody has
# edited.

# %%
replies = [trace.tokens for trace in run.traces("thinking").values() if trace.tokens]
sizes = np.unique(np.geomspace(2, np.median([len(tokens) for tokens in replies]), 16).astype(int))
long_enough = [tokens for tokens in replies if len(tokens) >= sizes[-1]]
figure = plots.figure("Tokens read from the start of the reply", "Distinct-1")
figure.add_scatter(x=sizes, y=[np.mean([len(set(t[:n])) / n for t in long_enough]) for n in sizes])
plots.show(figure, f"Distinct-1 by length, in {len(long_enough)} unedited replies", run.caption)

# %% [markdown]
# Two more controls separate failing to stop from everything else.
#
# - A **fixed window** measures the same number of tokens at the start of each reply, so length cannot
#   matter. A problem is left out if either of its replies is shorter than the window.
# - **Forcing `</think>`** keeps the suppressed thinking, closes the block, and lets the unedited
#   model answer. Thinking that never ended is cut where the baseline's ended. If the boxes come back,
#   the model had not lost its formatting. If the accuracy does not, the thinking itself was damaged.

# %%
compared = effects[(effects["strength"] == 1) & effects["kind"].isin(["suppress", "forced"])]
table = scoring.readable(compared[compared["kind"] == "suppress"], scoring.STOPPING)
show_table(table, f"Whole replies, and their first {run.profile.window} tokens", run.caption)
table = scoring.readable(compared, ["boxed", "correct", "cut_off"])
show_table(table, "With and without a forced </think>", run.caption)

# %% [markdown]
# ### Could this experiment have seen an effect?
#
# Every control so far guards against a false alarm. A flat result needs the opposite, a **positive
# control**: an edit so large that something must break. If the metrics do not move even then, the
# fault is in the experiment.
#
# So go far beyond switching the latent off, on about a dozen problems: $\alpha = 30$ turns $z$ into
# $-29z$. Beside it goes a random direction that is pushed just as hard. This cell stops at 200 tokens,
# so a model that thinks for longer than that can show a change only in its densities and Distinct-1.
#
# **Predict:** will the damage look like the paper's Table 4? Will the random direction's?

# %%
number, alpha = 1, 30  # Try other latents, and find the strength at which accuracy gives way.
some, target = run.scored[:: max(1, len(run.scored) // 12)], targets(run)[number]
pushed, random = Arm("suppress", number, alpha), Arm("random", number, alpha)
hook = partial(suppress_latent, sae=sae, latent=target.latent, strength=alpha)
edits = {
    BASELINE: dict.fromkeys(some),
    pushed: dict.fromkeys(some, hook),
    random: {name: edit_for(random, sae, target, seed) for seed, name in enumerate(some)},
}
damaged = try_edits(run, edits, cap=200)
measured = {arm: scoring.score(run, traces, reply_metrics) for arm, traces in damaged.items()}
extreme = scoring.effect_table(measured, paired_change).query("strength > 0")
table = scoring.readable(extreme, scoring.TABLE_4)
show_table(table, f"At α = {alpha}, on {len(some)} problems", run.caption)
for arm in (pushed, random):
    print(f"=== {arm.label} ===\n{damaged[arm][-1].text}\n")

# %% tags=["solution"]
if recorded:
    assert (extreme.query("metric == 'correct'")["value"] < 0).all()

# %% [markdown]
# Whatever the two rows share is what a damaged model looks like, and needs no story about reasoning.
#
# ## 6 · The claims
#
# The rule that judges each claim is fixed in advance, and is the same for every run. Our three
# latents are not the paper's, so each need only match the weakest of its three. Notice, in its own
# table, that two of the three *lower* metacognitive density: the story of compensation rests on one
# latent.

# %%
print(claims.RULE)
verdicts = claims.intervention_claims(run, scores)
show_table(
    claims.readable_claims(verdicts), "The paper's interventions, and this run's", run.caption
)

# %% tags=["solution"]
assert len(verdicts) == 17

# %% [markdown]
# ## What this shows, and what it does not
#
# - The verdicts are about the model named under the table. A pocket run can neither confirm nor
#   refute a claim about R1-Distill, whose top latents may be of quite another kind.
# - "Supported" means that the paper's *measurement* came back. Its *explanation* needs the controls
#   too: an effect that a random direction matches says nothing about the latent.
# - An effect beyond the controls shows that the output depends on that direction. It does not show
#   that the direction stands for reasoning: a model that cannot write an equals sign also stops
#   solving problems.
# - No effect does not show that a latent is idle. The edit may be small, the prompt and the other
#   latents are untouched, and later blocks can restore what one edit removed.
#
# **Write three sentences** about one of the three latents. Give its clearest effect on one metric, or
# the lack of one, with the interval. Say which rival explanation the controls rule out, and which
# they leave standing. Say what this run lets you claim about the paper's three conclusions.

# %% [markdown] tags=["student"]
# **Your three sentences:** double-click this cell and write them here.

# %% [markdown] tags=["solution"]
# **Notes for marking.** A good answer takes its comparison from the table of suppression against each
# control, and not from two intervals side by side. It notices if the matched latent is smaller than
# the real one, treats length, Distinct-1 and lost boxes as possibly one effect, and names the model.
# If it reports no effect, it says how large an effect the interval excludes, and cites the positive
# control. Take marks off for "the reasoning latent", and for any statement about R1-Distill that rests
# on a pocket run.
