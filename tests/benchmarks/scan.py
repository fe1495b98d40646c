"""How a scan at 24,576 latents grows with ten times the text. It has no peer, so gives no ratio."""

import os
import resource
import tempfile
from pathlib import Path
from unittest.mock import patch

from course_utils.dashboards import local_dashboard
from course_utils.models import load_gpt2_with_sae
from course_utils.scans import scan_texts
from course_utils.texts import load_texts
from tests.benchmarks import timed
from tests.stand_ins import write_published_saes


def run():
    with tempfile.TemporaryDirectory() as scratch, patch.dict(os.environ, COURSE_CACHE=scratch):
        loaded, documents = load_gpt2_with_sae(write_published_saes(Path(scratch))), load_texts()
        for step in (10, 1):
            seconds, scan = timed(scan_texts, loaded, documents[::step])
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
            print(
                f"{scan.tokens:,} tokens: {seconds:.1f} s, {peak:.2f} GB at most so far (on Linux)"
            )
        busiest = scan.density.topk(20).indices.tolist()
        slowest = max(timed(lambda i=i: local_dashboard(scan, i)._repr_html_())[0] for i in busiest)
        print(f"L0 {scan.density.sum():.0f}; the slowest of 20 dashboards took {slowest:.3f} s")
    return {}
