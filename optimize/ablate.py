"""The ablation: `python -m optimize.ablate`, or `monitor-lab ablate`."""

if __name__ == "__main__":
    if not __package__:
        raise SystemExit("Run this as `python -m optimize.ablate`: as a script, it would hide the gepa package.")
    from monitor_lab.cli import main

    raise SystemExit(main(command="ablate"))

from pathlib import Path
from typing import Any

from monitor_lab.cases.load import load_cases
from monitor_lab.errors import InputError
from monitor_lab.monitors.monitor import Monitor
from monitor_lab.optimize.ablation.method import AblationLog, ablate
from monitor_lab.optimize.finalize import finalize
from monitor_lab.optimize.prepare import AblationStudy, prepare_ablation
from monitor_lab.optimize.reporting.ablation_report import Ablated, dry_run, test_and_write
from monitor_lab.optimize.settings import AblationSettings
from monitor_lab.optimize.study import Study
from monitor_lab.runs import folder
from monitor_lab.runs.progress import Notes, Progress
from monitor_lab.runs.run import Run
from monitor_lab.runs.servers import same_provider, server_of

_CHOOSING_CASES = set("data positive negative limit labels invert_labels flag_if holdout test_data split_seed".split())
_Values = dict[str, Any]


def ablate_monitor(settings: AblationSettings, progress: Progress | None = None) -> Run:
    """Strip a prompt of its examples and copied details, test the result, and write a run folder."""
    study = prepare_ablation(_open(settings, Notes(progress or Progress())))
    if settings.dry_run:
        return dry_run(study)
    with study.session.open() as out:
        return test_and_write(ablated(study), out)


def ablated(study: AblationStudy) -> Ablated:
    """The study's seed, stripped and finalized. The log's monitor with no examples is finalized too."""
    original, train, val, evaluator, log = study.seed, study.train, study.val, study.evaluator, AblationLog()
    evaluator.progress.stage("Ablating", evaluator.budget.limit)
    with evaluator.budget.reserving(study.gap_requests):
        lean = ablate(original, train, val, evaluator, study.options, log)
    # The training cases show each prompt's gap to the test split.
    evaluator.tries([(monitor, study.gap_cases) for monitor in (original, log.no_examples, lean)])
    result = finalize(lean, train, val, evaluator, study.finalizing)

    def delivered(monitor: Monitor) -> Monitor:
        is_result = monitor.questions == lean.questions
        return result if is_result else finalize(monitor, train, val, evaluator, study.finalizing)

    log.no_examples = delivered(log.no_examples)
    # Each prompt is compared as it would be delivered: with a probe of its own.
    return Ablated(study, original if study.linear_probe == "off" else delivered(original), result, log)


def _open(settings: AblationSettings, notes: Notes) -> Study:
    if settings.run is None:
        return Study.open(settings, Monitor.load(settings.monitor), notes)
    run = Path(settings.run)
    settings, cases = _inherited(settings, run), load_cases(run)
    if not {"train", "val"} <= {case.split for case in cases.cases}:
        return Study.open(settings.model_copy(update={"data": str(run)}), Monitor.load(settings.monitor), notes)
    study, earlier = Study.open(settings, Monitor.load(settings.monitor), notes, cases), folder.read_record(run)
    # Without the edited copies, pruning or a new probe would undo the hardening.
    return study.hardened((), earlier["settings"]["seed"]) if earlier["settings"].get("harden") else study


def _inherited(settings: AblationSettings, run: Path) -> AblationSettings:
    """The run's own prompt and models, unless others are named. Its splits stand, to keep its test fair."""
    record, given = folder.read_record(run), {name: getattr(settings, name) for name in settings.model_fields_set}
    if clash := given.keys() & _CHOOSING_CASES:
        raise InputError(f"A run folder brings its own cases and splits. Leave out --{min(clash).replace('_', '-')}.")
    own = {"monitor": str(run), **_earlier(record, "secret", "fpr")}
    return AblationSettings.model_validate(own | _judge(record, given) | _reflection(record, given) | given)


def _earlier(record: _Values, *names: str) -> _Values:
    return {name: record["settings"][name] for name in names if name in record["settings"]}


def _judge(record: _Values, given: _Values) -> _Values:
    """Another model of the same provider stays on the run's server, or the transcripts would go to that provider."""
    earlier = record["settings"]["model"]
    model, server = given.get("model", earlier), {"base_url": server_of(record, "judge")}
    if model == earlier:
        return _earlier(record, "model", "price", "extra_body") | server
    return server if same_provider(model, earlier) else {}


def _reflection(record: _Values, given: _Values) -> _Values:
    """It follows the judge's server only if it did so in the run, and still can."""
    judge, role = given.get("model", record["settings"]["model"]), "judge"
    own: _Values = {}
    # A run that opened no reflection model has no record of its server, so its name is not taken over either.
    if "reflection" in record["models"]:
        own, role = _earlier(record, "reflection_model", "reflection_price", "reflection_effort"), "reflection"
    if (model := given.get("reflection_model", earlier := own.get("reflection_model"))) != earlier:
        own = {}
    server, model = server_of(record, role), model or judge
    follows = server == server_of(record, "judge") and same_provider(model, judge)
    stays = same_provider(model, record["models"][role]["name"]) and not follows
    return own | ({"reflection_base_url": server} if stays else {})
