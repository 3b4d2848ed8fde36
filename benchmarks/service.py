"""`metercast replay`, then `metercast run --until-idle`, on a broker of their own. One reading a message.

usage: python benchmarks/service.py [--meters 5000] [--days 4]
"""

import argparse
import signal
import sys
import tempfile
from pathlib import Path

from commands import metercast

sys.path.insert(0, str(Path(__file__).parents[1]))
from deploy.kafka.broker import Broker


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--meters", type=int, default=5000)
    parser.add_argument("--days", type=int, default=4)
    arguments = parser.parse_args()
    count = arguments.meters * arguments.days * 96
    with tempfile.TemporaryDirectory() as scratch:
        readings, broker = Path(scratch, "readings.parquet"), Broker(Path(scratch, "kafka"), 19092, 19093)
        metercast("simulate", "--meters", arguments.meters, "--days", arguments.days, "--seed", 7, "--output", readings)
        settings = ["--set", f"kafka.bootstrap_servers={broker.address}", "--set", "metrics.port=0"]
        broker.start()
        try:
            print(metercast("replay", readings, *settings).report("replay", count))
            print(metercast("run", "--until-idle", *settings).report("run", count))
        finally:
            broker.stop(signal.SIGKILL)


if __name__ == "__main__":
    main()
