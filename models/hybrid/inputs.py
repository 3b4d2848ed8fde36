"""A window in the terms the hybrid network reads: changes from the last hour, in units of the meter's scale.

Nothing here depends on the meter's size, so one network serves a flat and a national grid.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from metercast.models.hybrid.batch import Batch
from metercast.stream.calendar import DAY, WEEK
from metercast.stream.forecasting.features import (
    DEVIATION,
    HIGHEST,
    KNOWN_HOURS,
    KURTOSIS,
    LOWEST,
    MEAN,
    SCALE,
    SKEWNESS,
)
from metercast.stream.windows import HOLIDAY_DAYS, WINDOW_HOURS

DAYS = WINDOW_HOURS // DAY
BEFORE = 12  # a day's token spans this many hours up to the last hour's time of day, and as many after
RECENT_HOURS = 32
MOST_SCALES = 25  # on any input: a few windows with a tiny scale would otherwise dominate every gradient
DAY_FEATURES = DAY + 8
HOUR_FEATURES = 4
CONTEXT_FEATURES = 117
TODAY = HOLIDAY_DAYS.index(0)


class Inputs(NamedTuple):
    load: Tensor  # (B, 504) with unknown hours filled in
    anchors: Tensor  # (B, 21) each earlier day's load at the last hour's time of day, oldest first
    days: Tensor  # (B, 21, DAY_FEATURES)
    hours: Tensor  # (B, RECENT_HOURS, HOUR_FEATURES)
    context: Tensor  # (B, CONTEXT_FEATURES)


def squash(values: Tensor) -> Tensor:
    """Nearly linear up to a scale or two, and a square root beyond."""
    return values * values.abs().mul_(0.5).add_(1).rsqrt_()


def is_day_off(batch: Batch, days_ahead: Tensor) -> Tensor:
    """Whether days, counted from that of the first target hour, are holidays or at a weekend."""
    weekday = (batch.local_hour[:, None] // DAY + days_ahead + 3) % 7
    holiday = batch.holidays.gather(1, (days_ahead + TODAY).clamp(min=0).expand_as(weekday))
    return (weekday >= 5) | (holiday & (days_ahead >= -TODAY))


def hybrid_inputs(batch: Batch) -> Inputs:
    last = batch.load[:, -1:]
    scale = batch.statistics[:, SCALE, None]
    load, known = _filled((batch.load - last).div_(scale).clamp_(-MOST_SCALES, MOST_SCALES))

    # The profile is a weekly cycle, so its last hours also precede its first.
    days = torch.cat([load[:, WEEK - BEFORE : WEEK], load[:, :-BEFORE]], 1).view(-1, DAYS, DAY)
    anchors = days[:, :, BEFORE - 1].contiguous()
    shapes = days - anchors[:, :, None]
    unlike = (shapes[:, :, :BEFORE] - load[:, None, -BEFORE:]).abs_()
    distances = [unlike[:, :, -2], unlike[:, :, -4:-1].mean(2), unlike.mean(2), anchors.abs()]
    day_off = is_day_off(batch, torch.arange(-DAYS, 1, device=load.device))
    flags = [known[:, :, 0], known[:, :, -1].roll(1, 1), day_off[:, :-1], day_off[:, :-1] == day_off[:, -1:]]
    shapes[:, :, BEFORE - 1] = anchors  # in place of a column of zeros
    tokens = squash(torch.cat([shapes, torch.stack(distances + [flag.float() for flag in flags], 2)], 2))

    recent = load[:, -RECENT_HOURS:]
    hours = torch.stack(
        [
            recent,
            recent - load[:, -RECENT_HOURS - 1 : -1],
            recent - load[:, -RECENT_HOURS - DAY : -DAY],
            recent - load[:, -RECENT_HOURS - WEEK : -WEEK],
        ],
        2,
    )

    context = [
        squash(_next_hour_ranks(days[:, 7:, BEFORE], anchors[:, 7:])),
        squash(load[:, -BEFORE - 1 : -1]),
        _quarters(batch),
        _levels(batch, load),
        _weather(batch.weather),
        batch.holidays[:, TODAY - 1 : TODAY + 2].float(),
    ]
    return Inputs(load, anchors, tokens, squash(hours), torch.cat(context, 1))


def _filled(load: Tensor) -> tuple[Tensor, Tensor]:
    """Fill unknown hours with the mean at their time of day. Also gives which were known, by day and hour."""
    by_day = load.view(-1, DAYS, DAY)
    known = (by_day * 0).add_(1).nan_to_num_(0)
    by_day = by_day.nan_to_num_(0)
    typical = by_day.sum(1, keepdim=True) / known.sum(1, keepdim=True).clamp_(min=1)
    return by_day.addcmul_(1 - known, typical).flatten(1), known


def _next_hour_ranks(targets: Tensor, anchors: Tensor) -> Tensor:
    """The load in the target hour on each of the last 14 days, and its change from the hour before, both sorted."""
    return torch.stack([targets, targets - anchors], 1).sort(2).values.flatten(1)


def _quarters(batch: Batch) -> Tensor:
    """How each quarter-hour departs from its hour, and the last two from the hour before them."""
    rates = batch.quarters * (4 / batch.statistics[:, SCALE, None, None])
    departures = (rates - rates.mean(2, keepdim=True)).flatten(1)
    against_yesterday = departures[:, -4:] - departures[:, :4]
    given = ~rates[:, [0, -1], 0].isnan()
    halves = departures[:, -4:].abs().sum(1, keepdim=True), (rates[:, -1, 3:] - rates[:, -1, 2:3]).abs()
    return torch.cat([squash(torch.cat([departures, against_yesterday, *halves], 1).nan_to_num_(0)), given], 1)


def _levels(batch: Batch, load: Tensor) -> Tensor:
    last = batch.load[:, -1:]
    statistics = batch.statistics
    scale = statistics[:, SCALE, None]
    changes = load[:, -2 * DAY - 1 :].diff(dim=1).abs_()
    day = load[:, -DAY:]
    sizes = [
        (statistics[:, [MEAN, LOWEST, HIGHEST]] - last) / scale,
        torch.cat([last, statistics[:, [DEVIATION, LOWEST]]], 1) / scale,
        torch.stack([day.amin(1), day.amax(1), day[:, -6:].amin(1), day[:, -6:].amax(1)], 1),
        load.view(-1, 3, WEEK).mean(2),
        statistics[:, [SKEWNESS, KURTOSIS]],
    ]
    # Logarithms resolve the small changes that tell a steady load from a switching one.
    spreads = torch.cat([changes[:, -3:], *(changes[:, -hours:].mean(1, keepdim=True) for hours in (6, DAY, 48))], 1)
    floors = -torch.cat([(statistics[:, LOWEST, None] - last) / scale, day.amin(1, keepdim=True)], 1)
    history = statistics[:, KNOWN_HOURS, None].log() - 5
    return torch.cat(
        [
            torch.cat(sizes, 1).asinh_(),
            (torch.cat([spreads, floors], 1).clamp_(min=0) + 0.01).log_() / 2,
            history,
            batch.last_actual[:, None].isnan(),
            statistics[:, LOWEST, None] < 0,
        ],
        1,
    )


def _weather(weather: Tensor) -> Tensor:
    """For temperature and humidity: whether given, the level now and over the day, and the changes."""
    now = weather[:, :, -1:]
    mean = weather.nanmean(2, keepdim=True)
    centre = weather.new_tensor([[15], [65]])
    spread = weather.new_tensor([[10], [25]])
    levels = torch.cat([now, mean], 2) - centre
    changes = (now - weather[:, :, [-2, -3, -4, -7, -13, 1, 0]]) * 3
    return torch.cat([(torch.cat([levels, changes], 2) / spread).nan_to_num_(0), ~now.isnan()], 2).flatten(1)
