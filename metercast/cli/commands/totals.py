import logging
from argparse import Namespace
from contextlib import closing

from metercast.cli.console import TERMINAL
from metercast.cli.retrying import retried
from metercast.consumers.progress import Progress
from metercast.consumers.totals.service import Rounds, TotalsService
from metercast.live_site import LiveSite
from metercast.monitoring.instruments import Instruments
from metercast.settings import Settings

log = logging.getLogger(__name__)


def main(arguments: Namespace, settings: Settings) -> None:
    progress = Progress(settings.kafka.retry_for.total_seconds())
    instruments = Instruments(progress)
    published = instruments.counter("totals", "Totals published", complete=["true", "false"])
    overloads = instruments.counter("totals_over_rating", "Totals whose forecast passed the feeder's rating")
    skipped = instruments.counter("totals_skipped_messages", "Messages on the forecasts topic that were no forecasts")

    def on_skipped(cause: str) -> None:
        if not instruments.total("totals_skipped_messages_total"):
            log.warning("a message that is no forecast was skipped, as later ones will be: %s", cause)
        skipped.inc()

    deadline_s = settings.totals.deadline.total_seconds()
    live = LiveSite(settings, TERMINAL, instruments)
    service = TotalsService(live.site, settings.kafka, settings.topics, deadline_s, on_skipped)

    def rounds() -> Rounds:
        """A new meters table starts the service again from its last commit."""
        while True:
            service.site = live.site
            with closing(service.rounds(arguments.until_idle)) as connected:
                while not live.reload():
                    yield next(connected)

    with instruments.served(settings.metrics.host, settings.totals.metrics_port):
        for total in retried(rounds, progress, arguments.until_idle):
            published.labels(str(total.complete).lower()).inc()
            if total.over_rating:
                overloads.inc()
                log.warning(
                    "%r passes its rating at %s", total.feeder, total.target_start, extra={"feeder": total.feeder}
                )
    print(f"{instruments.total('totals_total'):,.0f} totals published to {settings.topics.totals}")
