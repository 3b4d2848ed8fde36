"""Where the broker is, and what the topics are called."""

from datetime import timedelta
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from stream.settings import Duration, Section

Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,200}$")]
Servers = Annotated[str, BeforeValidator(lambda value: ",".join(map(str, value)) if isinstance(value, list) else value)]


class KafkaSettings(Section):
    bootstrap_servers: Servers = Field(
        "127.0.0.1:9092", pattern=r"^\S+:\d{1,5}( ?, ?\S+:\d{1,5})*$", description="`host:port`, or a list of them"
    )
    group_id: Name = Field("metercast", description="Workers with one id share the meters and their state")
    client: Literal["kafka-python"] = Field("kafka-python", description="The client library")
    timeout: Duration = Field(
        timedelta(seconds=10), gt=timedelta(0), description="How long to wait for the broker to answer"
    )
    session_timeout: Duration = Field(
        timedelta(seconds=10), ge=timedelta(seconds=6), description="How long a dead worker keeps its partitions"
    )
    transaction_timeout: Duration = Field(
        timedelta(seconds=30), gt=timedelta(0), description="How long a dead worker's open transaction blocks others"
    )
    retry_for: Duration = Field(timedelta(minutes=10), description="How long a running worker outlasts a broker outage")
    max_messages: int = Field(20_000, ge=1, description="Most messages in one transaction; fewer at long horizons")

    @property
    def state_topic(self) -> str:
        return f"{self.group_id}.state"


class TopicSettings(Section):
    readings: Name = Field("metercast.readings", description="Input, keyed by meter id")
    forecasts: Name = Field("metercast.forecasts", description="Output, keyed by meter id")
    daily: Name = Field("metercast.daily", description="Output of daily forecasts, if `daily` is on")
    rejected: Name = Field("metercast.rejected", description="Messages that could not be used, with the reason")
    totals: Name = Field("metercast.totals", description="Reserved for feeder totals; not written")
    partitions: int = Field(24, ge=1, le=10_000, description="Of the topics that metercast creates")
    check_keys: bool = Field(
        True, description="Stop if a meter's readings could reach two partitions; turn off for a custom partitioner"
    )
