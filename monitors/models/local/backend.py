"""`local/` models: in this process, on Transformers, loaded only when the store lacks a reply."""

import functools
import importlib.util
import os
from collections.abc import Iterator, Mapping, Set
from pathlib import Path
from typing import TYPE_CHECKING, Any

from monitor_lab.errors import InputError, ModelError
from monitor_lab.monitors.models import forks
from monitor_lab.monitors.models.local import weights
from monitor_lab.monitors.models.request import Reply, Request

if TYPE_CHECKING:
    from monitor_lab.monitors.models.local.network import Network

_TINY_BYTES = 2 * 10**9


def _device() -> str:
    if chosen := os.environ.get("MONITOR_LAB_DEVICE"):
        return chosen
    import torch

    return "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"


def _load(folder: Path, revision: str, device: str, precision: str) -> "Network":
    from monitor_lab.monitors.models.local.network import Network

    weights.require_unchanged(folder, revision)
    return Network(folder, device, precision)


_loader = forks.PerProcess(lambda: functools.lru_cache(maxsize=4)(_load))


class LocalBackend:
    def __init__(self, name: str, extra_body: Mapping[str, Any]) -> None:
        if not all(importlib.util.find_spec(package) for package in ("torch", "transformers")):
            raise InputError(
                f"local/{name} needs PyTorch and Transformers. Install the `local` extra, as in "
                'pip install ".[local]" in a clone of monitor-lab, or name an API model with --model.'
            )
        self._name, self._template_settings = name, extra_body.get("chat_template_kwargs", {})
        if extra_body.keys() - {"chat_template_kwargs"} or not isinstance(self._template_settings, dict):
            raise InputError(
                f"local/{name} has no server: its --extra-body can only hold a chat_template_kwargs object."
            )
        self.folder, revision = weights.locate(name)
        device = _device()
        halved = device.startswith("cuda") and not weights.is_encoder_decoder(self.folder)
        self.identity = {"revision": revision, "device": device, "precision": "bfloat16" if halved else "float32"}
        self.tiny = sum(file.stat().st_size for file in self.folder.glob("model*.safetensors")) < _TINY_BYTES

    @property
    def network(self) -> "Network":
        with forks.OPENING:
            return _loader.get()(self.folder, *(self.identity[name] for name in ("revision", "device", "precision")))

    def complete(self, requests: Mapping[str, Request], wanted: Set[str]) -> Iterator[dict[str, Reply]]:
        """Replies to the `wanted` requests, batch by batch.

        Batches are cut from all the requests, since a batch's make-up moves the last digits of its results, and a
        resumed run must match an undisturbed one.
        """
        if not wanted:
            return
        try:
            for batch in self.network.batches(requests, self._template_settings):
                if wanted & batch.keys():
                    replies = self.network.run(list(batch.values()))
                    yield {key: reply for key, reply in zip(batch, replies, strict=True) if key in wanted}
        except InputError:
            raise
        except Exception as error:  # PyTorch, Transformers and chat templates share no error type.
            raise ModelError(f"local/{self._name} failed: {error}") from error
