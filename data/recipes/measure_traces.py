"""Print Table 5's metrics for files of Thinking replies, in the format that `--traces` imports.

    python data/recipes/measure_traces.py TOKENIZER FILE...

TOKENIZER is a model's name on the hub, or "pocket".
"""

import sys
from pathlib import Path

import pandas as pd

from course_utils.intervals import mean_interval, rate_interval
from course_utils.reasoning.importing import read_replies
from course_utils.reasoning.reasoner import closing_token, load_tokenizer
from course_utils.reference.trace_metrics import reply_metrics

tokenizer = load_tokenizer(sys.argv[1])
for file in map(Path, sys.argv[2:]):
    rows = []
    for text in read_replies(file)["response"]:
        tokens = tokenizer.encode(text, add_special_tokens=False, verbose=False)
        metrics = reply_metrics(text, tokens, closing_token(tokenizer))
        rows.append(metrics | {"characters a token": len(text) / len(tokens)})
    table = pd.DataFrame(rows)
    print(f"{file.name}: {len(table)} replies")
    print(f"  boxed: {rate_interval(table.pop('boxed').sum(), len(table)):.0%}")
    for name, values in table.items():
        print(f"  {name}: {mean_interval(values.dropna()):.4g}")
