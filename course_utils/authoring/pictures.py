"""GitHub does not run plotly, so each figure in a solution also gets a picture of itself."""

import base64
import tempfile
from pathlib import Path

import plotly.io
from nbformat import NotebookNode

PLOTLY = "application/vnd.plotly.v1+json"


def add_pictures(notebook: NotebookNode) -> None:
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    bundles = [output.data for output in outputs if PLOTLY in output.get("data", {})]
    if not bundles:
        return
    figures = [{part: bundle[PLOTLY][part] for part in ("data", "layout")} for bundle in bundles]
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{number}.png") for number in range(len(figures))]
        heights = [figure["layout"].get("height") for figure in figures]
        try:
            plotly.io.write_images(figures, files, width=860, height=heights)
        except RuntimeError as error:
            print(f"The figures will not show on GitHub, because no picture was made: {error}")
            return
        for bundle, file in zip(bundles, files, strict=True):
            bundle["image/png"] = base64.b64encode(file.read_bytes()).decode()
