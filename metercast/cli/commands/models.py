from argparse import Namespace
from dataclasses import fields

from metercast.models.registry import ARCHITECTURES
from metercast.settings import Settings


def main(arguments: Namespace, _: Settings) -> None:
    width = max(map(len, ARCHITECTURES))
    for name, architecture in ARCHITECTURES.items():
        print(f"{name:{width}}  {architecture.summary}")
        if arguments.options and name != "hybrid":  # It keeps the sizes of its pretraining.
            options = [f"{field.name}={field.default}".lower() for field in fields(architecture.options)]
            print(" " * (width + 3), *options)
