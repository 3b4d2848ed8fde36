from argparse import Namespace
from importlib import import_module

from metercast.cli.console import note
from metercast.experiments.lab import Lab
from metercast.models.devices import choose_device
from metercast.settings import Settings


def main(arguments: Namespace, settings: Settings) -> None:
    experiment = import_module(f"metercast.experiments.{arguments.paper.replace('-', '_')}")
    if arguments.quick:
        note("--quick trains for a few steps on a few weeks, so its figures say nothing about the paper")
    for table in experiment.run(Lab(arguments.data, choose_device(settings.device, note), arguments.quick)):
        print(table.markdown(), flush=True)
