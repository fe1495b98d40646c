"""Move every playground in JupyterLab, in a real browser, and see the page change."""

import json
import os
import shutil
import subprocess
import sys
import time

import nbformat
import pytest
from playwright.sync_api import expect, sync_playwright

from course_utils.files import ROOT

BROWSER = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)
PLAYGROUNDS = """
import ipywidgets, torch
from course_utils.checks.tiny import D_MODEL, tiny_gpt2, tiny_sae
from course_utils.explorer import explorer
from course_utils.models import Loaded
from course_utils.playgrounds.labels import label_playground
from course_utils.playgrounds.strength import strength_playground
from course_utils.playgrounds.traces import trace_reader
from course_utils.probing import Labelled
from course_utils.reasoning.run import Run
from course_utils.reasoning.scoring import score_arms
from course_utils.reference.function_vectors import steered_reply
from course_utils.reference.probes import mass_mean_probe, probe_accuracy
from course_utils.steering import Steer
from pathlib import Path

torch.manual_seed(0)
labels = torch.arange(40) % 2 == 0
data = Labelled(0.1 * torch.randn(40, 5) + labels[:, None], labels)
model, run = tiny_gpt2(), Run(Path(RUN))
widgets = {
    "labels": label_playground(mass_mean_probe, probe_accuracy, "ab", data.rows([0, 1]), data, ""),
    "strength": strength_playground(
        steered_reply, model, Steer(1, torch.linspace(-9, 9, D_MODEL)), 2, "{} sat", "a"
    ),
    "explorer": explorer(Loaded(model, tiny_sae(), 3, "tiny", "", "", None, ""), 3, "the cat"),
    "reader": trace_reader(run, score_arms(run)),
}
ipywidgets.VBox([widget.add_class(name) for name, widget in widgets.items()])
"""


@pytest.fixture
def address(finished_run, tmp_path):
    cell = nbformat.v4.new_code_cell(PLAYGROUNDS.replace("RUN", repr(str(finished_run.path))))
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    nbformat.write(nbformat.v4.new_notebook(cells=[cell], metadata=kernel), tmp_path / "p.ipynb")
    private = {f"JUPYTER_{part}_DIR": str(tmp_path / part) for part in ("CONFIG", "RUNTIME")}
    offline = [
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
    ]
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1"]
    environment = os.environ | private | {"PYTHONPATH": str(ROOT)}
    with subprocess.Popen([*command, *offline], cwd=tmp_path, env=environment) as server:
        try:
            while not (files := list(tmp_path.glob("RUNTIME/jpserver-*.html"))):
                assert server.poll() is None
                time.sleep(0.2)
            found = json.loads(next(files[0].parent.glob("jpserver-*.json")).read_text())
            yield f"{found['url']}lab/tree/p.ipynb?token={found['token']}"
        finally:
            server.terminate()


@pytest.mark.skipif(not BROWSER, reason="needs Chromium or Chrome")
def test_every_playground_answers_its_controls(address, finished_run):
    expect.set_options(timeout=120_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=BROWSER)
        page = browser.new_page(viewport={"width": 1400, "height": 2600})
        page.goto(address)
        expect(page.get_by_text("| Idle")).to_be_visible()
        page.locator(".jp-Notebook .cm-content").first.press("Control+Enter")
        labels, strength, explorer, reader = (
            page.locator(f".{name}") for name in ("labels", "strength", "explorer", "reader")
        )
        expect(labels).to_contain_text("turned by 0°")
        labels.get_by_role("button", name="false").first.click()
        expect(labels).to_contain_text("needs one true and one false")
        labels.get_by_role("button", name="true").last.click()
        expect(labels).to_contain_text("turned by 180°")

        plain, steered = strength.locator("mark").all()
        unsteered, before = plain.inner_text(), steered.inner_text()
        strength.locator(".noUi-handle").drag_to(strength.get_by_text("Word"))
        expect(strength).to_contain_text("Strength -4")
        assert plain.inner_text() == unsteered and steered.inner_text() != before

        explorer.get_by_label("Text").fill("old owl")
        explorer.get_by_label("Text").press("Enter")
        expect(explorer).to_contain_text("old owl")
        explorer.get_by_label("Latent").fill("99")
        explorer.get_by_label("Latent").press("Enter")
        expect(explorer).to_contain_text("out of range")

        reader.get_by_label("Arm").select_option(label="no. 1, </think> forced, hook off")
        expect(reader.locator("pre").last).to_contain_text("</think>")
        reader.get_by_label("Problem").select_option(label="hard-1")
        expect(reader).to_contain_text(finished_run.problems.at["hard-1", "question"])
