from argparse import Namespace

from metercast.api.forecasting import Run
from metercast.api.job import Job
from metercast.api.plotting import Picture, check_picture_path, save_picture
from metercast.api.tallies import ForecastTally
from metercast.cli.console import TERMINAL, note
from metercast.inputs import check_not_input, parse_time
from metercast.producers.files import table_writer
from metercast.settings import Settings
from metercast.stream.errors import InputError


def main(arguments: Namespace, settings: Settings) -> None:
    check_not_input(arguments.output, arguments.files)
    if arguments.plot:
        check_picture_path(arguments.plot, arguments.files)
    elif arguments.plot_meter:
        raise InputError("--plot-meter needs --plot")
    job = Job.of_files(arguments.files, settings, TERMINAL)
    run = Run(settings, job.site, parse_time(arguments.start, "--from", settings), job.reporter)
    tally = ForecastTally()
    picture = Picture(arguments.plot_meter)

    with table_writer(arguments.output, run.schema) as write, job.recording() as recording:
        picture.check_meters_are_in(recording)
        for forecasts in run.through(recording, job, arguments.latest):
            write(forecasts)
            tally.add(forecasts)
            if arguments.plot:
                picture.add(forecasts)
        if arguments.plot:
            save_picture(picture.draw(recording, job), arguments.plot)
            note(f"plot: {arguments.plot}")

    by_model = f"{tally.count - tally.fallbacks:,} by {run.model.name} on {run.model.device}"
    print(f"{tally.count:,} forecasts written to {arguments.output}: {by_model}, {tally.describe_fallbacks()}")
