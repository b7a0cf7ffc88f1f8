"""`monitor-lab data`: check and describe a data set."""

from collections import Counter
from pathlib import Path

from monitor_lab.analysis.page import Page
from monitor_lab.analysis.wording import Table
from monitor_lab.cases.case import content_digest, counts
from monitor_lab.cases.readers.watch_oa import label_warnings
from monitor_lab.errors import InputError
from monitor_lab.files import write_jsonl
from monitor_lab.runs import inputs
from monitor_lab.runs.progress import Notes, Progress
from monitor_lab.runs.run import Run
from monitor_lab.runs.settings.data import DescribeSettings


def describe_data(settings: DescribeSettings, progress: Progress) -> Run:
    notes = Notes(progress)
    dataset = inputs.open_data(settings, notes)
    notes.add(*label_warnings(dataset.cases))
    verdict = f"{dataset.name} holds {len(dataset.cases):,} {'constructed ' * dataset.constructed}cases."
    if settings.to:
        sources = [
            Path(name).resolve()
            for name in (*settings.data_paths, *settings.labels, *settings.positive, *settings.negative)
            if name
        ]
        if Path(settings.to).resolve() in sources or Path(settings.to).is_dir():
            raise InputError(f"--to {settings.to} is a folder or the data itself. Name another file.")
        write_jsonl(Path(settings.to), (case.to_json() for case in dataset.cases))
        verdict += f" They are written to {settings.to}."
    found = counts(dataset.cases)
    given = dict(Counter(case.split for case in dataset.cases if case.split))
    fields = sorted({key for case in dataset.cases for key in case.meta})
    summary = found | {"splits": given, "meta_fields": fields, "constructed": dataset.constructed}
    summary |= {"hash": content_digest(dataset.cases), "warnings": notes.warnings}
    rows = [[name, f"{count:,}"] for name, count in (found | given).items()]
    tables = [Table("Data", ["What", "Count"], rows), Table("Fields in meta", ["Name"], [[name] for name in fields])]
    return Run(None, summary, Page("Data", verdict, tables=tables))
