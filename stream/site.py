"""What is known of the meters apart from their readings: the meters table, and the weather at their stations."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from metercast.stream.arrays import Flags, Ints, Records
from metercast.stream.calendar import DAY, Calendar
from metercast.stream.errors import InputError
from metercast.stream.settings import EngineSettings, Section, Zone
from metercast.stream.weather import Weather

FACTS = np.dtype([("multiplier", "<f8"), ("calendar", "<i4"), ("station", "<i4")])
NO_STATION = -1


class Meter(Section):
    """A row of the meters table."""

    feeder: str | None = None
    role: Literal["meter", "feeder"] = "meter"
    rating_kw: Annotated[float, Field(gt=0)] | None = None
    timezone: Zone | None = None
    holidays: str | None = None
    kind: Literal["energy", "register", "power"] | None = None
    multiplier: Annotated[float, Field(ge=-1e6, le=1e6)] = 1
    weather_station: str | None = None


class Site:
    def __init__(self, settings: EngineSettings, meters: Mapping[str, Meter] | None = None) -> None:
        self.settings = settings
        self.meters = meters or {}
        self.weather = Weather()
        places: dict[tuple[str | None, str | None], int] = {}

        def facts(meter: Meter) -> tuple[float, int, int]:
            place = meter.timezone or settings.timezone, meter.holidays or settings.holidays
            station = meter.weather_station or settings.weather_station
            code = self.weather.stations.setdefault(station, len(self.weather.stations)) if station else NO_STATION
            return meter.multiplier, places.setdefault(place, len(places)), code

        self._facts = np.array([facts(Meter()), *map(facts, self.meters.values())], FACTS)
        self._rows = {meter_id: row for row, meter_id in enumerate(self.meters, 1)}
        self._last_lookup: tuple[Sequence[str], Records] = (), self._facts[:0]
        calendars = [Calendar(*place) for place in places]
        self.calendar = calendars[0]
        if odd := [calendar.zone.key for calendar in calendars if calendar.phase_s != self.calendar.phase_s]:
            raise InputError(
                f"meters_table: the hours of {odd[0]} and of {self.calendar.zone.key} start at different minutes; "
                "set timezone to match, or serve such meters in a group of their own"
            )
        self.shifts = np.stack([calendar.shifts for calendar in calendars])
        self._holidays = np.stack([calendar.holidays for calendar in calendars])

    def facts(self, meter_ids: Sequence[str]) -> Records:
        """A meter that the table lacks follows the settings."""
        if meter_ids is not self._last_lookup[0]:
            rows = (
                [self._rows.get(meter_id, 0) for meter_id in meter_ids] if self._rows else np.zeros(len(meter_ids), int)
            )
            self._last_lookup = meter_ids, self._facts[np.asarray(rows, int)]
        return self._last_lookup[1]

    def local(self, calendars: Ints, hours: Ints) -> Ints:
        local: Ints = hours + self.shifts[calendars, hours]
        return local

    def is_holiday(self, calendars: Ints, local_hours: Ints, days_ahead: range) -> Flags:
        holidays: Flags = self._holidays[calendars[:, None], local_hours[:, None] // DAY + np.array(days_ahead)]
        return holidays
