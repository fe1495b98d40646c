"""A small client for Neuronpedia, which hosts dashboards of the published SAEs."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import requests
from IPython.display import IFrame
from pydantic import BaseModel, ValidationError, model_validator
from requests.adapters import HTTPAdapter, Retry

from course_utils.dashboards import SHOWN_TOKENS, Dashboard
from course_utils.highlights import Example, Examples, make_example
from course_utils.models import Loaded
from course_utils.prompts import require_fit, tokenize
from course_utils.recorded import recorded_json
from course_utils.scans import AFTER, BEFORE, TOP

ADDRESS = "https://www.neuronpedia.org"
TIMEOUT = (4, 20)  # Seconds to connect, and to wait for the reply.
# A 429 is not retried: the limit is by the hour, and a class shares it.
RETRY = Retry(
    total=2,
    read=False,
    backoff_factor=0.5,
    status_forcelist=[502, 503, 504],
    allowed_methods=None,
    respect_retry_after_header=False,
    raise_on_status=False,
)
BOS = "<|endoftext|>"


class NeuronpediaError(OSError):
    """Neuronpedia has no answer for us now."""


class _Activations(BaseModel):
    tokens: list[str]
    values: list[float]

    @model_validator(mode="after")
    def _drop_bos(self) -> "_Activations":
        """Inside an example, the same token stays, to show where a new document begins."""
        pairs = [(t, v * (t != BOS)) for t, v in zip(self.tokens, self.values, strict=True)]
        pairs = pairs[1:] if self.tokens[:1] == [BOS] else pairs
        self.tokens, self.values = [t for t, _ in pairs], [v for _, v in pairs]
        return self


class _Explanation(BaseModel):
    description: str | None = None


class _Latent(BaseModel):
    frac_nonzero: float
    pos_str: list[str]
    pos_values: list[float]
    neg_str: list[str]
    neg_values: list[float]
    freq_hist_data_bar_values: list[float]
    freq_hist_data_bar_heights: list[float]
    activations: list[_Activations]
    explanations: list[_Explanation] = []


Reply = TypeVar("Reply", bound=BaseModel)


class Neuronpedia:
    """Look-ups for one published SAE. Replies are cached on disk, and no key is needed."""

    def __init__(self, loaded: Loaded) -> None:
        if loaded.source != "published":
            raise NeuronpediaError(
                f"Neuronpedia has no page for the {loaded.release}: the same latent number there "
                "belongs to another SAE."
            )
        self._loaded = loaded
        self._model, self._source = loaded.sae.cfg.metadata.neuronpedia_id.split("/")
        self._address = os.environ.get("COURSE_NEURONPEDIA", ADDRESS).rstrip("/")

    def dashboard(self, latent: int) -> Dashboard:
        """Top examples, distribution and logits. The automatic label is left out."""
        found, source = self._latent(latent), f"Neuronpedia {self._page(latent)}"
        about = self._loaded.about(latent)
        whole = [make_example(a.tokens, a.values, source, about=about) for a in found.activations]
        by_text: dict[str, Example] = {}
        for example in sorted(map(_around_peak, whole), key=lambda example: -example.peak):
            by_text.setdefault(example.text, example)  # Of its repeats, the strongest is kept.
        ranked = [example for example in by_text.values() if example.peak > 0]
        rest = ranked[TOP:]

        def tokens(words: list[str], values: list[float]) -> list[tuple[str, float]]:
            pairs = list(zip(words, values, strict=False))[:SHOWN_TOKENS]
            return [(make_example([word], [0], "").text, value) for word, value in pairs]

        bins = found.freq_hist_data_bar_values, found.freq_hist_data_bar_heights
        return Dashboard(
            title=self._loaded.describe(latent),
            source=f"From {source}",
            density=found.frac_nonzero,
            histogram=list(zip(*bins, strict=False)),
            top=Examples(ranked[:TOP]),
            spread=Examples(rest[:: -max(1, len(rest) // 5)][:5][::-1]),
            spread_title="From strong to weak: evenly spaced among Neuronpedia's other examples",
            boosted=tokens(found.pos_str, found.pos_values),
            suppressed=tokens(found.neg_str, found.neg_values),
        )

    def label(self, latent: int, hypothesis: str) -> str:
        """The label that a language model wrote, shown only to someone who has their own guess."""
        if not hypothesis.strip(" ._\n"):
            return "The automatic label stays hidden until you have written a hypothesis."
        labels = [e.description for e in self._latent(latent).explanations if e.description]
        return f"Automatic label: {'; '.join(labels)}" if labels else "It has no automatic label."

    def activations(self, latent: int, text: str) -> Example:
        """Have Neuronpedia run `text`, which is sent to its server."""
        source = f"own prompt, run by Neuronpedia {self._page(latent)}"
        tokenize(self._loaded.model, [text], self._loaded.sae)
        feature = {"modelId": self._model, "source": self._source, "index": str(latent)}
        found = self._ask(_Activations, "activation/new", {"feature": feature, "customText": text})
        return make_example(found.tokens, found.values, source, about=self._loaded.about(latent))

    def embed(self, latent: int) -> IFrame:
        """Neuronpedia's own page, with the label hidden."""
        options = "embed=true&embedexplanation=false&embedlink=false"
        return IFrame(f"{self._address}/{self._page(latent)}?{options}", width="100%", height=540)

    def _page(self, latent: int) -> str:
        require_fit(self._loaded.model, self._loaded.sae, latent)
        return f"{self._model}/{self._source}/{int(latent)}"

    def _latent(self, latent: int) -> _Latent:
        return self._ask(_Latent, f"feature/{self._page(latent)}")

    def _ask(self, kind: type[Reply], path: str, body: dict[str, Any] | None = None) -> Reply:
        url = f"{self._address}/api/{path}"

        def fetch() -> Any:
            try:
                reply = json.loads(_send(url, body))
                kind.model_validate(reply)
            except ValidationError:
                raise NeuronpediaError("Neuronpedia's reply is not in the form we know.") from None
            except ValueError:
                raise NeuronpediaError(
                    "Neuronpedia's reply is not JSON. A login page or a firewall may be in the way."
                ) from None
            return {name: reply[name] for name in kind.model_fields if name in reply}

        return kind.model_validate(recorded_json("neuronpedia", {"asked": [url, body]}, fetch))


@contextmanager
def if_available() -> Iterator[None]:
    """Run a block that uses Neuronpedia; if it has no answer, say why and let the notebook go on."""
    try:
        yield
    except NeuronpediaError as error:
        print(f"{error} Going on with what is computed here.")


def _send(url: str, body: dict[str, Any] | None) -> bytes:
    key = os.environ.get("NEURONPEDIA_API_KEY", "").strip()
    if not (key.isascii() and key.isprintable()):  # requests would quote it in its complaint.
        raise NeuronpediaError("NEURONPEDIA_API_KEY holds a character that no key has.")
    with requests.Session() as session:
        session.mount(url, HTTPAdapter(max_retries=RETRY))
        try:
            response = session.request(
                "POST" if body else "GET",
                url,
                json=body,
                headers={"x-api-key": key} if key else {},
                timeout=TIMEOUT,
                allow_redirects=False,  # requests would carry the key to wherever it is sent.
            )
        except requests.Timeout:
            raise NeuronpediaError("Neuronpedia did not answer in time.") from None
        except requests.RequestException:
            raise NeuronpediaError("Neuronpedia cannot be reached: check the network.") from None
    if response.status_code != 200:
        reasons = {
            404: "Neuronpedia does not know this latent",
            429: "Neuronpedia's hourly limit for this address, which a class shares, is used up",
        }
        reason = reasons.get(response.status_code, "Neuronpedia did not serve the request")
        raise NeuronpediaError(f"{reason} ({response.status_code}).")
    return response.content


def _around_peak(example: Example) -> Example:
    peak = example.activations.index(example.peak) if example.activations else 0
    window = slice(max(0, peak - BEFORE), peak + AFTER + 1)
    return example._replace(pieces=example.pieces[window], activations=example.activations[window])
