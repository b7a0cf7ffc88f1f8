"""Running a sweep's cells in other processes, here or on Ray. A cell travels as bytes, so no disk is shared."""

import importlib
import multiprocessing
import sys
import tempfile
from collections.abc import Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from monitor_lab.cases.load import load_cases
from monitor_lab.errors import InputError, LabError
from monitor_lab.files import jsonl_lines
from monitor_lab.monitors.monitor import Monitor
from monitor_lab.optimize.gepa import optimize_monitor
from monitor_lab.optimize.settings import SearchSettings
from monitor_lab.runs.inputs import default_data
from monitor_lab.runs.progress import Hushed, Progress

_ATTEMPTS = 3
Files = dict[str, bytes]
Outcome = Files | str
"""A run folder's files, or why there are none."""


@dataclass(frozen=True)
class Parcel:
    settings: dict[str, Any]
    """Paths are written as `@NAME`, for one of `files`."""
    files: dict[str, str]


def packed(settings: SearchSettings) -> Parcel:
    files: dict[str, str] = {}

    def enclose(name: str, text: str) -> str:
        files[path := f"{len(files)}/{name}"] = text
        return f"@{path}"

    def cases(source: str | None, **options: Any) -> str:
        dataset = load_cases(source, **options)
        return enclose(f"{Path(dataset.name).stem}.jsonl", "".join(jsonl_lines(c.to_json() for c in dataset.cases)))

    def prompt(source: str) -> str:
        return enclose(f"{(monitor := Monitor.load(source)).name}.md", monitor.dumps())

    whole = settings.model_dump(include={"positive", "negative", "limit"})
    named = settings.data or (
        None if settings.positive or settings.negative else default_data(Monitor.load(settings.monitor))
    )
    values = settings.model_dump(exclude={"field", *whole}) | {
        "monitor": prompt(settings.monitor),
        "baseline": [prompt(source) for source in settings.baseline],
        "data": cases(named, fields=settings.fields, **whole),
        "test_data": settings.test_data and cases(settings.test_data, fields=settings.fields),
        "nominal": settings.nominal and cases(settings.nominal),
    }
    return Parcel(values, files)


def run_parcel(parcel: Parcel) -> Outcome:
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        for name, text in parcel.files.items():
            (root / name).parent.mkdir()
            (root / name).write_text(text, encoding="utf-8")

        def placed(value: Any) -> Any:
            if isinstance(value, list):
                return [*map(placed, value)]
            return str(root / value[1:]) if isinstance(value, str) and value[1:] in parcel.files else value

        out = root / "run"
        try:
            values = {key: placed(value) for key, value in parcel.settings.items()}
            optimize_monitor(SearchSettings.model_validate(values | {"out": out}), Hushed(Progress()))
        except LabError as error:
            return str(error)
        return {path.relative_to(out).as_posix(): path.read_bytes() for path in out.rglob("[!.]*") if path.is_file()}


def _keep_stdout_clean() -> None:
    sys.stdout = sys.stderr


def _in_own_process(parcel: Parcel) -> Outcome:
    """A pool of one, so that a lost worker takes no other cell with it. The store makes the next attempt cheap."""
    for _ in range(_ATTEMPTS):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _keep_stdout_clean) as pool:
            try:
                return pool.submit(run_parcel, parcel).result()
            except BrokenProcessPool:
                continue
    return f"its worker was lost {_ATTEMPTS} times."


def run_here(parcels: Mapping[str, Parcel], workers: int) -> Iterator[tuple[str, Outcome]]:
    threads = ThreadPoolExecutor(workers)
    try:
        running = {threads.submit(_in_own_process, parcel): name for name, parcel in parcels.items()}
        yield from ((running[done], done.result()) for done in as_completed(running))
    finally:
        threads.shutdown(cancel_futures=True)


def run_on_ray(parcels: Mapping[str, Parcel], address: str, workers: int | None) -> Iterator[tuple[str, Outcome]]:
    """Workers need monitor-lab installed, and any API key in their own environment."""
    try:
        ray = importlib.import_module("ray")
        ray.init(address, log_to_driver=False, logging_level="ERROR")
    except ImportError:
        raise InputError('--ray needs Ray. Install the `ray` extra, as in pip install ".[ray]".') from None
    except (ConnectionError, ValueError) as error:
        raise InputError(f"Cannot reach a Ray cluster at {address}: {error}") from None
    remote, waiting = ray.remote(max_retries=_ATTEMPTS - 1)(run_parcel), list(parcels)
    running: dict[Any, str] = {}
    try:
        while waiting or running:
            while waiting and len(running) < (workers or len(parcels)):
                running[remote.remote(parcels[waiting[0]])] = waiting[0]
                waiting.pop(0)
            (done,), _ = ray.wait(list(running))
            try:
                outcome = ray.get(done)
            except ray.exceptions.RayError as error:
                outcome = str(error)
            yield running.pop(done), outcome
    finally:
        ray.shutdown()
