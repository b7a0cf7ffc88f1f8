"""A sweep file, and its cells."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any

from monitor_lab.errors import InputError
from monitor_lab.io.parsing import parse_yaml
from monitor_lab.io.text import read_text
from monitor_lab.optimize.settings import SearchSettings

_AXES = ("monitor", "metric", "model", "seed")
_LISTS = ("field", "positive", "negative", "by", "baseline", "secret", "keep", "labels", "also_try")
_PATHS = "monitor data positive negative test_data nominal baseline labels also_try reflection_prompt".split()


@dataclass(frozen=True)
class Cell:
    configuration: str
    """What the cell shares with the cells that differ from it only in their seed."""
    settings: SearchSettings


def _beside(folder: Path, value: Any) -> Any:
    if isinstance(value, list):
        return [_beside(folder, item) for item in value]
    return str(folder / value) if isinstance(value, str) and (folder / value).exists() else value


def _by_flag(given: dict[Any, Any], path: Path) -> dict[str, Any]:
    found = {}
    for key, value in given.items():
        name = str(key).lower().replace("-", "_")
        name = name[:-1] if name[:-1] in _AXES else name
        if name in found:
            raise InputError(f"{path}: the key {key!r} appears twice, in two spellings.")
        found[name] = value
    return found


def read_grid(file: str, flags: Mapping[str, Any] | None = None) -> list[Cell]:
    """Keys are `optimize`'s flags. `monitors`, `metrics`, `models` and `seeds` take lists, and span the grid.

    `flags` are settings that take the place of the file's.
    """
    shipped = file == "metrics"
    path = Path(str(resources.files(__package__) / "metrics.yaml") if shipped else file)
    given = parse_yaml(read_text(path), path, typed=True)
    if not isinstance(given, dict):
        raise InputError(f"{path} must hold `key: value` lines, such as `metrics: [mse, pairwise]`.")
    fixed = _by_flag(given, path)
    if unknown := fixed.keys() - (SearchSettings.model_fields.keys() - {"out", "dry_run", "overwrite"}):
        raise InputError(
            f"{path}: unknown key {min(unknown)!r}. Use monitors, metrics, models, seeds or optimize's flags."
        )
    fixed |= {key: [fixed[key]] for key in (*_LISTS, *_AXES) if key in fixed and not isinstance(fixed[key], list)}
    fixed |= {key: _beside(path.parent, fixed[key]) for key in _PATHS if key in fixed}
    fixed |= {key: [value] if key in _AXES else value for key, value in (flags or {}).items()}
    axes = {axis: fixed.pop(axis) for axis in _AXES if axis in fixed}
    if faulty := next(
        (axis for axis, values in axes.items() if len(set(map(str, values))) != len(values) or not values), None
    ):
        raise InputError(f"{path}: `{faulty}s` is empty or names a value twice.")
    varied = [axis for axis in axes if axis != "seed" and len(axes[axis]) > 1] or ["metric"]
    cells = []
    for values in itertools.product(*axes.values()):
        chosen = fixed | dict(zip(axes, values, strict=True))
        if str(chosen.get("model", "")).startswith("local/") and len(axes["model"]) > 1:
            chosen["base_url"] = None
        try:
            settings = SearchSettings(**chosen)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        name = ", ".join(str(getattr(settings, axis)).removeprefix(f"{path.parent}/") for axis in varied)
        cells.append(Cell(name, settings))
    return cells
