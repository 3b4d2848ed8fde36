from argparse import Namespace

from metercast.api.job import Job
from metercast.api.training import TrainingResult, deadline_in, run_training
from metercast.cli.console import TERMINAL, note
from metercast.inputs import parse_time
from metercast.settings import Settings


def main(arguments: Namespace, settings: Settings) -> None:
    deadline = deadline_in(arguments.minutes)
    until = parse_time(arguments.until, "--until", settings)
    job = Job.of_files(arguments.files, settings, TERMINAL)
    _print_outcome(run_training(job, arguments.output, until, dict(arguments.options), deadline))


def _print_outcome(result: TrainingResult) -> None:
    facts = result.facts
    note(f"{facts['examples']:,} examples on {result.device}; validated from {facts['first_validation_hour']}")
    error = f"{facts['validation_error_after']:.4f}"
    written = result.name
    if "from_model" in facts:
        error = f"{facts['validation_error_before']:.4f} before, {error} after"
        written = "the fine-tuned model"
    if result.is_unchanged:
        written = f"{facts['from_model']} unchanged, as nothing better was found in time"
    print(f"validation error (scaled MAE): {error}")
    print(f"wrote {result.folder}: {written}")
