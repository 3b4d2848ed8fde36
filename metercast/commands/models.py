from argparse import Namespace

from metercast.settings import Settings
from models.registry import ARCHITECTURES


def main(_: Namespace, __: Settings) -> None:
    for name, architecture in ARCHITECTURES.items():
        print(f"{name}  {architecture.summary}")
