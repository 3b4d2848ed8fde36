"""The command line. Each command's module is imported only when it runs, so that `--help` is quick."""

import os
import sys
from collections.abc import Sequence
from functools import partial
from importlib import import_module

from metercast.cli.logs import start_logging
from metercast.cli.parser import build_parser
from metercast.settings import FIELDS, load_settings
from metercast.stream.errors import InputError, ServiceError

# The exit statuses.
DONE = 0
FAILED = 1
BAD_INPUT = 2


def main(argv: Sequence[str] | None = None) -> int:
    try:
        _run_command(argv)
    except InputError as error:
        return _fail(error, BAD_INPUT)
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
        return _fail(f"{error.filename}: {error.strerror}", BAD_INPUT)
    except (ServiceError, OSError) as error:
        return _fail(error, FAILED)
    except KeyboardInterrupt:
        return _fail("interrupted", FAILED)
    return DONE


def _run_command(argv: Sequence[str] | None) -> None:
    arguments = build_parser().parse_args(argv)
    flags = {key: value for key, value in vars(arguments).items() if key in FIELDS and value is not None}
    # `run` calls this again whenever the file of settings changes.
    arguments.reload = partial(load_settings, arguments.config, os.environ, arguments.set, flags)
    settings = arguments.reload()
    start_logging(settings.log.level, is_json=settings.log.format == "json")
    import_module(f"metercast.cli.commands.{arguments.command}").main(arguments, settings)


def _fail(problem: object, status: int) -> int:
    print("metercast:", " ".join(str(problem).splitlines()), file=sys.stderr)
    return status
