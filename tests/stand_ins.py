"""Stand-ins for what a test may not reach: the published SAEs, the hub, and Neuronpedia."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import torch
from sae_lens.loading.pretrained_saes_directory import get_repo_id_and_folder_name
from safetensors.torch import save_file

D_IN, D_SAE = 768, 24_576


def write_published_saes(cache):
    """Random weights, in the published shapes and file layouts, in a Hugging Face cache."""
    torch.manual_seed(0)
    folder = _snapshot(cache, "gpt2-small-res-jb", "blocks.9.hook_resid_pre")
    folder.mkdir()
    config = {  # The layout from before SAELens 6, which says nothing about centring.
        "model_name": "gpt2-small",
        "hook_point": "blocks.9.hook_resid_pre",
        "hook_point_layer": 9,
        "hook_point_head_index": None,
        "dataset_path": "Skylion007/openwebtext",
        "context_size": 128,
        "d_in": D_IN,
        "d_sae": D_SAE,
        "dtype": "torch.float32",
    }
    (folder / "cfg.json").write_text(json.dumps(config))
    weights = _random_weights(threshold=14.0)
    weights["b_enc"][21474] = -1e5  # The assignment's latent never fires.
    save_file(weights, folder / "sae_weights.safetensors")
    save_file({"sparsity": torch.full([D_SAE], -3.0)}, folder / "sparsity.safetensors")

    file = _snapshot(cache, "gpt2-small-hook-z-kk", "blocks.3.hook_z")
    torch.save(_random_weights(threshold=1.0), file)
    config = {"act_size": D_IN, "dict_size": D_SAE, "act_name": "blocks.3.attn.hook_z"}
    file.with_name(file.name.replace(".pt", "_cfg.json")).write_text(json.dumps(config))
    return folder


def _snapshot(cache, release, sae_id):
    repository, path = get_repo_id_and_folder_name(release, sae_id)
    root, commit = cache / f"models--{repository.replace('/', '--')}", "0" * 40
    (root / "snapshots" / commit).mkdir(parents=True)
    (root / "refs").mkdir()
    (root / "refs" / "main").write_text(commit)
    return root / "snapshots" / commit / path


def _random_weights(threshold):
    """`threshold` is chosen so that some tens of latents fire on a token of GPT-2's."""
    W_dec = torch.nn.functional.normalize(torch.randn(D_SAE, D_IN), dim=1)
    biases = {"b_enc": torch.full([D_SAE], -threshold), "b_dec": torch.randn(D_IN) / 100}
    return {"W_enc": W_dec.T.contiguous(), "W_dec": W_dec, **biases}


@contextmanager
def serving(answer):
    """A loopback server. `answer(request)` gives a status, a body and perhaps headers.

    Yields (url, requests).
    """
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            requests.append(self)
            status, body, *headers = answer(self)
            if not isinstance(body, bytes):
                body = (body if isinstance(body, str) else json.dumps(body)).encode()
            self.send_response(status)
            moved = {"Location": "/elsewhere"} if 300 <= status < 400 else {}
            for name, value in ({"Content-Length": len(body)} | moved | dict(*headers)).items():
                self.send_header(name, value)
            with suppress(ConnectionError):  # The client may have stopped waiting.
                self.end_headers()
                self.wfile.write(body * (self.command != "HEAD"))

        do_GET = do_HEAD = do_POST = respond

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()


def neuronpedia(request):
    """Made-up content, in the form of Neuronpedia's two replies."""
    if request.path == "/api/activation/new":
        body = json.loads(request.body)
        if set(body["feature"]) != {"modelId", "source", "index"}:
            return 500, {}
        words = [f" {word}" for word in body["customText"].split()]
        return 200, {"tokens": ["<|endoftext|>", *words], "values": [99, *range(len(words))]}
    if not request.path.startswith("/api/feature/gpt2-small/9-res-jb/"):
        return 404, {}
    tokens = ["Ċ", "Ġit", "âĢ", "Ļ", "s", " <b>", "Ġnumber"]
    examples = [
        {
            "tokens": [*tokens, f"Ġ{peak}"],
            "values": [0, 0, 1, 2, 0, 0, peak, 0],
            "maxValue": peak,
            "maxValueTokenIndex": 6,
        }
        for peak in [40, *range(3, 41)]
    ]
    return 200, {
        "index": request.path.rsplit("/", 1)[1],
        "maxActApprox": 40,
        "frac_nonzero": 0.001,
        "pos_str": ["Ġup", "<i>"],
        "pos_values": [1.5, 1.0],
        "neg_str": ["Ġdown"],
        "neg_values": [-0.5],
        "freq_hist_data_bar_values": [5, 15, 25, 35],
        "freq_hist_data_bar_heights": [90, 30, 8, 2],
        "logits_hist_data_bar_values": [-1, 0, 1],
        "logits_hist_data_bar_heights": [1, 50, 1],
        "activations": examples,
        "explanations": [{"description": "a stand-in label"}],
    }
