"""The words and signs that notebooks 05 and 06 count (Cheng et al., Table 5 and Appendix A.3)."""

METACOGNITIVE = (
    "wait", "hmm", "actually", "let's see", "perhaps", "maybe", "alternatively", "hold on",
    "thinking about", "let me", "i think", "seems like", "looks like", "but wait", "oh wait",
    "hang on",
)  # fmt: skip
UNCERTAINTY = (
    "might", "could", "possibly", "probably", "maybe", "perhaps", "seems", "appears", "likely",
)  # fmt: skip

# The paper gives only examples of these two. The first row of words is its own; the second is ours.
REASONING_WORDS = frozenset({
    "therefore", "since", "implies", "first", "step", "then", "let", "solve", "calculate",
    "thus", "hence", "so", "because", "next", "finally", "compute", "find", "check",
})  # fmt: skip
MATH_SYMBOLS = frozenset("+-*/=<>^_|\\()[]{}×÷±−≤≥≠√")
CATEGORIES = ("word", "number", "symbol", "reasoning", "variable", "other")
