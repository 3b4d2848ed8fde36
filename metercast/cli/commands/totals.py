import logging
from argparse import Namespace
from collections.abc import Generator, Sequence
from contextlib import closing

from metercast.cli.console import TERMINAL
from metercast.cli.retrying import retried
from metercast.consumers.progress import Progress
from metercast.consumers.totals.service import total_rounds
from metercast.live_site import LiveSite
from metercast.monitoring.instruments import Instruments
from metercast.settings import Settings
from metercast.stream.totals.closing import Total

log = logging.getLogger(__name__)


def main(arguments: Namespace, settings: Settings) -> None:
    progress = Progress(settings.kafka.retry_for.total_seconds())
    instruments = Instruments(progress)
    published = instruments.counter("totals", "Totals published", complete=["true", "false"])
    overloads = instruments.counter("totals_over_rating", "Totals whose forecast passed the feeder's rating")
    deadline_s = settings.totals.deadline.total_seconds()
    live = LiveSite(settings, TERMINAL, instruments)

    def rounds() -> Generator[Sequence[Total] | None, None, None]:
        """A new meters table starts the service again from its last commit."""
        while True:
            service = total_rounds(live.site, settings.kafka, settings.topics, deadline_s, arguments.until_idle)
            with closing(service):
                while not live.reload():
                    yield next(service)

    with instruments.served(settings.metrics.host, settings.totals.metrics_port):
        for total in retried(rounds, progress, arguments.until_idle):
            published.labels(str(total.complete).lower()).inc()
            if total.over_rating:
                overloads.inc()
                log.warning(
                    "%r passes its rating at %s", total.feeder, total.target_start, extra={"feeder": total.feeder}
                )
    print(f"{instruments.total('totals_total'):,.0f} totals published to {settings.topics.totals}")
