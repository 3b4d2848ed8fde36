"""The command line. Each command's module is imported only when it runs, so that `--help` is quick."""

import argparse
import math
import os
import sys
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any, NoReturn

from metercast.cli.logs import start_logging
from metercast.settings import FIELDS, load_settings
from metercast.stream.errors import InputError, ServiceError
from metercast.stream.settings import parse_duration

# Settings that are also flags.
CALENDAR = ("timezone", "holidays")
WEATHER = ("weather_file", "weather_station")
STAMPS = ("stamp_timezone", "interval")
VALUES = ("unit", "stamp", "cumulative", "meters_table")
COLUMNS = ("time_column", "value_column", "export_column", "meter_column", "wide")
CHANNELS = ("channel_column", "export_channel", "import_channel")
FILES = (*STAMPS, *VALUES, *COLUMNS, *CHANNELS, "date_order", "decimal", "encoding")
MODEL = ("model", "device", "horizon")
REPEATED = ("time_column", "value_column", "export_column", "export_channel", "import_channel")

PAPERS = ("gru-tcn-attention", "rcnn-lstm", "panama-ml", "sfba-mlp")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see `{self.prog} --help`)")


def _number(kind: type[int] | type[float], low: float, high: float = math.inf) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not low <= kind(text) <= high:
            raise argparse.ArgumentTypeError(
                f"must be from {low} to {high}" if high < math.inf else f"must be {low} or more"
            )
        return kind(text)

    return number


def _assignment(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"write key=value, not {text!r}")
    return key.replace("-", "_"), value


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="metercast", description="A streaming forecaster for smart-meter feeds.")
    parser.add_argument("--version", action="version", version=version("metercast"))
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, *keys: str, under: Any = commands) -> Callable[..., object]:
        sub: argparse.ArgumentParser = under.add_parser(
            name, help=summary, description=summary.capitalize() + ".", allow_abbrev=False
        )
        if set(FILES) <= set(keys):
            sub.add_argument("files", nargs="+", type=Path, metavar="FILE", help="Files of readings; see docs/files.md")
        group = sub.add_argument_group("settings")
        group.add_argument("--config", type=Path, metavar="FILE", help="A YAML file of settings")
        group.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="Any setting; repeatable")
        for key in keys:
            flag = f"--{key.replace('_', '-')}"
            meaning = (FIELDS[key].description or "").replace("`", "")
            action = "append" if key in REPEATED else "store_true" if FIELDS[key].annotation is bool else "store"
            group.add_argument(flag, action=action, default=None, help=meaning)
        return sub.add_argument

    add = command(
        "run",
        "forecast from the readings topic to the forecasts topic",
        *MODEL,
        "daily",
        *CALENDAR,
        *STAMPS,
        "shadow_model",
        "meters_table",
        *WEATHER,
    )
    add("--until-idle", action="store_true", help="Exit once the input is consumed and committed")
    add("--from", dest="start", metavar="TIME", help="Publish nothing for earlier hours")

    add = command("replay", "publish files to the readings topic in time order", *CALENDAR, *FILES)
    add("--live", action="store_true", help="Hold each reading back until its interval is over on the wall clock")
    add("--speed", type=_number(float, 0.001), help="Seconds of data per second; flat out if not given")

    add = command("forecast", "forecast from files, with no broker", *MODEL, "daily", *CALENDAR, *FILES, *WEATHER)
    add("--output", type=Path, required=True, help="A .csv, .parquet or .jsonl file")
    add("--from", dest="start", metavar="TIME", help="Write nothing for earlier hours")

    add = command("totals", "add forecasts up by feeder and for the fleet", "timezone", "meters_table")
    add("--until-idle", action="store_true", help="Once the forecasts are read, close the hours that are due and exit")

    add = command("inspect", "say how files are understood", *CALENDAR, *FILES)
    add("--output", type=Path, help="Write them as plain readings, converted but not cleaned: .csv, .parquet or .jsonl")

    add = command("bridge", "turn MQTT or another topic into plain keyed readings", "timezone", *STAMPS, *VALUES)
    add("--until-idle", action="store_true", help="Exit once the source has nothing more")

    add = command(
        "backtest", "score models beside the baselines", "device", "horizon", "daily", *CALENDAR, *FILES, *WEATHER
    )
    add("--from", dest="start", metavar="TIME", required=True, help="The first hour to score")
    add("--model", dest="models", action="append", metavar="MODEL", help="A name or a folder; repeatable")
    add("--report", type=Path, metavar="OUT.html", help="Write a report that works offline")
    add("--minutes", type=_number(float, 0.01), default=5, help="For training each model that ships untrained")
    add("--json", action="store_true", help="Print the scores as JSON")
    add("--delivery-every", type=parse_duration, default="0h", metavar="4h", help="Imitate batched delivery")
    add("--delay", type=parse_duration, default="0h", metavar="30min", help="Imitate late delivery")

    add = command(
        "train", "fine-tune the shipped model on files, or train another", *MODEL, *CALENDAR, *FILES, *WEATHER
    )
    add("--output", type=Path, required=True, metavar="DIR", help="The model folder to write")
    add("--until", metavar="TIME", help="Hide readings from this time on")
    add("--minutes", type=_number(float, 0.01), default=5, help="The most time to spend on fitting (default 5)")
    add("--option", dest="options", action="append", type=_assignment, default=[], metavar="KEY=VALUE",
        help="One of `metercast models --options`; repeatable")  # fmt: skip

    add = command("reproduce", "run a paper's experiment", "device")
    add("paper", choices=PAPERS)
    add("data", type=Path, metavar="DIR", help="The folder of data sets; see docs/papers.md")
    add("--quick", action="store_true", help="A few weeks and a few steps: checks the command, not the paper")

    add = command("pretrain", "train the shipped model from nothing", "device")
    add("data", type=Path, metavar="DIR", help="The folder of fleets; see docs/model-card.md")
    add("--output", type=Path, required=True, metavar="DIR", help="The model folder to write")
    add("--steps", type=_number(int, 1), help="Gradient steps; as many as the shipped model had if not given")
    add("--without", action="append", default=[], metavar="FLEET", help="Leave a fleet out; repeatable")

    state = commands.add_parser("state", help="export, import or erase meters' state, with the workers stopped")
    actions = state.add_subparsers(dest="action", required=True, metavar="ACTION")
    add = command("export", "write every meter's state to a file", under=actions)
    add("--output", type=Path, required=True, metavar="FILE")
    add = command("import", "give a new group the meters of such a file", "timezone", under=actions)
    add("file", type=Path, metavar="FILE")
    add("--from-start", action="store_true", help="Read the topic from its start, though it has the exported name")
    add = command("erase", "forget meters", under=actions)
    add("meter_ids", nargs="+", metavar="METER_ID")

    add = command("simulate", "write a seeded synthetic fleet", "timezone", "interval")
    add("--meters", type=_number(int, 1, 10_000_000), required=True)
    add("--days", type=_number(int, 1, 3660), required=True)
    add("--output", type=Path, required=True, help="A .csv, .parquet or .jsonl file")
    add("--start", metavar="TIME", default="2026-01-05", help="The first hour (default 2026-01-05)")
    add("--seed", type=_number(int, 0), default=0)

    add = command("demo", "simulate, forecast and score, with no broker", "device")
    add("--report", type=Path, default="metercast-demo.html", metavar="OUT.html", help="Where to write the report")

    add = command("models", "list the models by name")
    add("--options", action="store_true", help="With their options for `train`, and the defaults")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    try:
        arguments = build_parser().parse_args(argv)
        flags = {key: value for key, value in vars(arguments).items() if key in FIELDS and value is not None}
        arguments.reload = partial(load_settings, arguments.config, os.environ, arguments.set, flags)
        settings = arguments.reload()
        start_logging(settings.log.level, settings.log.format == "json")
        import_module(f"metercast.cli.commands.{arguments.command}").main(arguments, settings)
    except InputError as error:
        return _fail(error, 2)
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
        return _fail(f"{error.filename}: {error.strerror}", 2)
    except (ServiceError, OSError) as error:
        return _fail(error, 1)
    except KeyboardInterrupt:
        return _fail("interrupted", 1)
    return 0


def _fail(problem: object, status: int) -> int:
    print("metercast:", " ".join(str(problem).splitlines()), file=sys.stderr)
    return status
