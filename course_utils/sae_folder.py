"""The folder of a training run: its record, its checkpoint, and the finished SAE."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from sae_lens import TopKSAE, TopKSAEConfig
from sae_lens.saes.sae import SAEMetadata

from course_utils.files import replacing
from course_utils.models import quiet_about_model_kwargs
from course_utils.sae_settings import TrainSettings
from course_utils.sae_step import Weights

FORMAT_VERSION = 1


class RunFolder:
    """Accepts a new or empty folder, or one with an unfinished run under the same settings."""

    def __init__(self, path: Path, settings: TrainSettings) -> None:
        self.path, self.settings = path, settings
        self._file, self.checkpoint = path / "training.json", path / "checkpoint.pt"
        self._record: dict[str, Any] = {}
        if not self._file.exists():
            if path.is_file() or any(path.glob("[!.]*")):
                raise ValueError(f"{path} already holds something else. Choose a new folder.")
            return
        self._record = json.loads(self._file.read_text("utf-8"))
        if self._record.get("format_version") != FORMAT_VERSION:
            raise ValueError(f"{self._file} is in a format that this release does not know.")
        if "report" in self._record:
            raise ValueError(f"{path} holds a finished SAE. Choose a new folder.")
        if other := {k: v for k, v in self._record["settings"].items() if v != vars(settings)[k]}:
            raise ValueError(
                f"The run in {path} began with {other}. Match it, or use a new folder."
            )

    def begin(self, text_fingerprint: str) -> None:
        if self._record.get("text", text_fingerprint) != text_fingerprint:
            raise ValueError(f"The run in {self.path} began on other text. Use a new folder.")
        self._write(
            format_version=FORMAT_VERSION, settings=asdict(self.settings), text=text_fingerprint
        )

    def save_sae(self, weights: Weights, half: bool) -> TopKSAE:
        settings = self.settings
        metadata = SAEMetadata(
            model_name=settings.model,
            hook_name=settings.hook,
            context_size=settings.context,
            prepend_bos=True,
            model_from_pretrained_kwargs={"center_writing_weights": True}
            if settings.center
            else {},
        )
        return save_topk_sae(weights, settings.k, metadata, self.path, half)

    def finish(self, **results: Any) -> None:
        self._write(**results)
        self.checkpoint.unlink()

    def _write(self, **entries: Any) -> None:
        self._record |= entries
        with replacing(self._file) as scratch:
            scratch.write_text(json.dumps(self._record, indent=2) + "\n", "utf-8")


def save_topk_sae(
    weights: Weights, k: int, metadata: SAEMetadata, path: Path, half: bool, centred: bool = True
) -> TopKSAE:
    """Save in SAELens's format, and return the SAE as it will load in float32."""
    d_sae, d_in = weights.W_dec.shape
    heads = "hook_z" if metadata.hook_name.endswith("hook_z") else "none"
    options = {"reshape_activations": heads, "apply_b_dec_to_input": centred, "metadata": metadata}
    with quiet_about_model_kwargs():
        sae = TopKSAE(TopKSAEConfig(d_in, d_sae, k=k, **options))
    sae.load_state_dict(weights._asdict() | {"W_enc": weights.W_enc.T})
    sae.to(torch.float16 if half else torch.float32).save_model(path)
    # Only the file is float16: whoever loads it gets float32, which the models run in.
    config = sae.float().cfg.to_dict()
    (path / "cfg.json").write_text(json.dumps(config, indent=2) + "\n", "utf-8")
    return sae.to(weights.W_dec.device)
