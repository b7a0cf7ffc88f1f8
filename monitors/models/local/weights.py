"""Finding a local model's files, and downloading them on first use."""

import contextlib
import json
import math
import sys
from pathlib import Path

from monitor_lab.errors import InputError
from monitor_lab.io.digests import digest
from monitor_lab.io.parsing import read_json

_WANTED = ["*.json", "model*.safetensors", "*.model", "*.txt", "*.jinja"]
_TEMPLATE_FILES = ["chat_template.jinja", "tokenizer_config.json"]
_SAMPLED_BYTES = 2**16


def _is_whole(folder: Path) -> bool:
    index = folder / "model.safetensors.index.json"
    shards = set(json.loads(index.read_bytes())["weight_map"].values()) if index.exists() else {"model.safetensors"}
    has_tokenizer = (folder / "tokenizer.json").exists() or any(folder.glob("*.model"))
    return has_tokenizer and all((folder / name).exists() for name in ("config.json", *shards))


def _fingerprint(folder: Path) -> str:
    """A revision for weights that have none: every file's size, and 256 samples of each large one."""
    parts = []
    for path in sorted({path for pattern in _WANTED for path in folder.glob(pattern)}):
        size = path.stat().st_size
        with path.open("rb") as file:
            for start in range(0, size, max(_SAMPLED_BYTES, size // 256)):
                file.seek(start)
                parts.append(digest([path.name, size, file.read(_SAMPLED_BYTES).hex()]))
    return digest(parts)[:40]


def locate(name: str) -> tuple[Path, str]:
    """The folder and revision of `REPO`, `REPO@REVISION` or a folder. A whole cached copy needs no network."""
    if (folder := Path(name).expanduser()).is_dir():
        if not _is_whole(folder):
            raise InputError(f"{folder} is not a model: it needs config.json, a tokenizer and safetensors weights.")
        return folder, _fingerprint(folder)
    from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError

    repo, _, revision = name.partition("@")
    try:
        folder = _downloaded(repo, revision or None)
    except InputError:
        raise
    except GatedRepoError:
        raise InputError(
            f"local/{name} is gated. Ask for access at Hugging Face, then run `hf auth login` or set HF_TOKEN."
        ) from None
    except RepositoryNotFoundError:
        raise InputError(
            f"local/{name} is no folder here, and no public model at Hugging Face. Check the name. For a private "
            "model, run `hf auth login` or set HF_TOKEN."
        ) from None
    except Exception as error:  # The Hub client passes on errors of several HTTP libraries.
        cause = str(error).strip().split("\n")[0]
        raise InputError(f"local/{name} is no folder here, and cannot be downloaded: {cause}") from None
    if not _is_whole(folder):
        raise InputError(f"local/{name} has no safetensors weights or no tokenizer. Serve it, and use --base-url.")
    return folder, folder.name


def require_unchanged(folder: Path, revision: str) -> None:
    """Weights are loaded long after they are located, and replies are stored under the revision found then."""
    if revision != folder.name and revision != _fingerprint(folder):
        raise InputError(f"The weights in {folder} changed after the model was opened. Start again.")


def _downloaded(repo: str, revision: str | None) -> Path:
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    cached = try_to_load_from_cache(repo, "config.json", revision=revision)
    if not (isinstance(cached, str) and _is_whole(folder := Path(cached).parent)):
        print(f"Downloading {repo} from Hugging Face (first use only).", file=sys.stderr)
        folder = Path(snapshot_download(repo, revision=revision, allow_patterns=_WANTED, ignore_patterns=["*/*"]))
    if _is_whole(folder) and not chat_template(folder) and read_json(folder / "config.json").get("model_type") != "t5":
        _fetch_template(repo, folder)
    return folder


def _fetch_template(repo: str, folder: Path) -> None:
    """A cached copy may lack a chat template that its model has. Only the Hub's list of files can tell."""
    from huggingface_hub import get_cached_repo_tree, snapshot_download
    from huggingface_hub.errors import CachedRepoTreeNotFoundError

    def has_all() -> bool:
        with contextlib.suppress(CachedRepoTreeNotFoundError):
            listed = {file.path for file in get_cached_repo_tree(repo, revision=folder.name)}
            return all((folder / name).exists() for name in listed.intersection(_TEMPLATE_FILES))
        return False

    if not has_all():
        snapshot_download(repo, revision=folder.name, allow_patterns=_TEMPLATE_FILES)
    if not has_all():
        raise InputError(
            f"The cached copy of {repo} has no chat template, and Hugging Face cannot be reached to fetch it. Run this "
            f"once online. If the model has none, name it local/{folder}."
        )


def chat_template(folder: Path) -> str:
    """The template's source, wherever the model keeps it, without loading a tokenizer."""
    if (folder / "chat_template.jinja").exists():
        return (folder / "chat_template.jinja").read_text(encoding="utf-8")
    settings = folder / "tokenizer_config.json"
    return str(read_json(settings).get("chat_template") or "") if settings.exists() else ""


def is_encoder_decoder(folder: Path) -> bool:
    return bool(read_json(folder / "config.json").get("is_encoder_decoder"))


def count_parameters(folder: Path) -> int:
    """From the files' headers, without loading the weights."""
    from safetensors import safe_open

    count = 0
    for path in folder.glob("model*.safetensors"):
        with safe_open(path, framework="numpy") as file:
            names = file.keys()
            count += sum(math.prod(file.get_slice(name).get_shape()) for name in names)
    return count
