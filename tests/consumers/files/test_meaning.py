"""Tables that are easy to misread: each gives the right values, or a message with the cause and the flag."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest

from metercast.stream.errors import InputError
from tests.consumers.files.test_formats import NEM12, workbook, zipped
from tests.support.feeds import T0

QUARTER = pd.Timedelta("15min")
HOURS = ",".join(f"{hour}:00" for hour in range(24))


def table(header, row, count=96, step="15min", first="2026-01-13"):
    """`row` is a function of the stamp and the row's number, or a format of `at`, `end` and `last`, its last minute."""
    lines = [
        row(at, number) if callable(row) else row.format(at=at, end=at + QUARTER, last=at + pd.Timedelta("14min"))
        for number, at in enumerate(pd.date_range(first, periods=count, freq=step))
    ]
    return "\n".join([header, *lines]) + "\n"


def quarters(*kwh, meter="readings"):
    """The 13th of January, with these values in equal stretches."""
    return [(meter, 8 * 86400 + 900 * slot, 900, kwh[slot * len(kwh) // 96]) for slot in range(96)]


def halves(header, morning, evening):
    return table(header, lambda at, number: (morning if number < 48 else evening).format(at=at))


@pytest.mark.parametrize(
    ("header", "cells", "settings", "kwh"),
    [
        ("Usage,Units,Rate ($/kWh)", "1,kWh,0.31", {}, 1),
        ("Usage,Rate (p/kWh)", "1,24.5", {"unit": "kWh"}, 1),
        ("Verbrauch/kWh,Preis (ct/kWh)", "1,24.5", {"unit": "kWh"}, 1),
        *((f"Energy ({unit})", "1", {}, 1) for unit in ("kW·h", "kW h", "kW-hr", "kW.h", "kW/h", "K Wh", "kWhs")),
        ("Load (kWh/h)", "4", {}, 1),
        ("power_mw", "4000000", {"unit": "mW"}, 1),
        ("kwh,kw", "1000,4", {"unit": "Wh"}, 1),
        ("kwh,kw,export_kwh", "1,4,0.25", {}, 0.75),
        ("Import (kWh),Export (kWh)", "1,0.25", {"value_column": "Import (kWh)"}, 0.75),
        ("Import (kWh),Export (kWh)", "1,0.25", {"value_column": "Import (kWh)", "export_column": "none"}, 1),
        ("Net (kWh),Export (kWh)", "-1,1", {"value_column": "Net (kWh)"}, -1),
        ("Import Wh,Export Wh", '"1.250","250,0"', {}, 1),
        ("kwh,Channel,Estimated,Reactive export", "1,E1,A,7", {}, 1),
        ("kwh,utc_offset,Zone", "1,+00:00,WEST", {"timezone": "Europe/Berlin"}, 1),
        ("kwh,timezone", "1,Europe/London", {"timezone": "Europe/London"}, 1),
    ],
)
def test_columns_and_units(read, header, cells, settings, kwh):
    assert read(table(f"timestamp,{header}", f"{{at}},{cells}"), **{"timezone": "UTC"} | settings) == quarters(kwh)


def test_a_register_beside_its_export(read):
    content = table("timestamp,register_kwh,export_kwh", lambda at, n: f"{at}Z,{100 + n},{10 + n / 4}", 97)
    assert read(content, cumulative=True) == quarters(0.75)


def test_an_idle_direction_or_tariff_may_be_blank_but_not_a_phase(read):
    both = {"value_column": ["a kWh", "b kWh"]}
    assert read(halves("time,Import kWh,Export kWh", "{at}Z,1,", "{at}Z,,2")) == quarters(1, -2)
    assert read(halves("time,Import kWh,Export kWh", "{at}Z,1,0", "{at}Z,,0")) == quarters(1, None)
    assert read(halves("time,a kWh,b kWh", "{at}Z,1,", "{at}Z,,2"), **both) == quarters(1, 2)
    assert read(halves("time,a kWh,b kWh", "{at}Z,1,2", "{at}Z,1,"), **both) == quarters(3, None)


def test_import_and_export_on_rows_of_their_own(read, cli):
    morning = "{at}Z;Afname Nacht;0,25;kWh\n{at}Z;Injectie Nacht;;kWh\n{at}Z;Reactief;9;kVArh"
    content = halves("time;Register;Volume;Eenheid", morning, "{at}Z;Afname Dag;;kWh\n{at}Z;Injectie Dag;0,5;kWh")
    assert read(content, channel_column="Register", export_channel="Injectie") == quarters(0.25, -0.5)
    out = cli("inspect", "readings.csv", "--channel-column", "Register", "--export-channel", "Injectie").out
    assert "'Reactief' is left out" in " ".join(out.split())
    with pytest.raises(InputError, match=r"no row has the channel 'Export'.*'Injectie Nacht'"):
        read(content, channel_column="Register", export_channel="Export")


def test_channels_with_a_row_a_day(read):
    lines = [f"2026-01-05,{name}" + f",{kwh}" * 24 for name, kwh in {"GC": 2, "CL": 1, "GG": 0.5, "ALL": 9}.items()]
    channels = {"channel_column": "Category", "import_channel": ["GC", "CL"], "export_channel": "GG"}
    got = read("\n".join([f"date,Category,{HOURS}", *lines]), unit="kWh", timezone="UTC", **channels)
    assert got == [("readings", 3600 * hour, 3600, 2.5) for hour in range(24)]


@pytest.mark.parametrize(
    ("header", "row", "settings"),
    [
        ("Date/time UTC", "{at}", {"timezone": "Europe/Berlin"}),
        ("Datum,Zeit von,Zeit bis", "{at:%d.%m.%Y,%H:%M},{end:%H:%M}", {"stamp": "end"}),
        ("DATE,START TIME,END TIME", "{at:%F,%H:%M},{last:%H:%M}", {"stamp": "end"}),
        ("DATE,START TIME,END TIME", "{at:%F,%H:%M},{last:%H:%M}", {"time_column": ["DATE", "END TIME"]}),
        ("Date,End Time", "{at:%F},{end:%H:%M}", {"stamp": "end"}),
        ("Date,End Time", "{end:%F,%H:%M}", {"stamp": "end"}),
        ("Date,Time", "{at:%F,%H:%M} - {end:%H:%M}", {"stamp": "end"}),
        ("Time", "{at:%d.%m.%Y %H:%M} - {end:%d.%m.%Y %H:%M}", {}),
        ("Period", "{at} to {end}", {}),
        ("Date,Time", "{at:%F,%H%M}", {}),
        ("Date,Hour,Minute", "{at:%F},{at.hour},{at.minute}", {"time_column": ["Date", "Hour", "Minute"]}),
        ("time", "{at:%y-%m-%d %H:%M}", {"date_order": "ymd"}),
        ("id,time", "{at:1%H%M},{at}", {"meter_column": "none"}),
    ],
)
def test_stamps(read, header, row, settings):
    assert read(table(f"{header},kWh", row + ",1"), **{"timezone": "UTC"} | settings) == quarters(1)


@pytest.mark.parametrize("day", ["2026-03-29", "2026-10-25"])
@pytest.mark.parametrize("form", ["periods", "German zone names"])
def test_one_day_with_a_change_of_clocks(read, day, form):
    stamps = pd.date_range(day, f"{day} 23:30", freq="30min", tz="Europe/Berlin")
    lines = [
        f"{day},{number},1" if form == "periods" else f"{at:%d.%m.%Y,%H:%M} {'MESZ' if at.dst() else 'MEZ'},1"
        for number, at in enumerate(stamps, 1)
    ]
    time = ["Date", "Settlement Period"]
    got = read("\n".join(["Date,Settlement Period,kWh", *lines]), timezone="Europe/Berlin", time_column=time)
    assert got == [("readings", at.timestamp() - T0, 1800, 1) for at in stamps]


def test_ten_digits_that_spell_an_hour_are_no_epoch(read):
    got = read("time,kwh\n2026010500,1\n2026010501,2\n", timezone="UTC")
    assert got == [("readings", 0, 3600, 1), ("readings", 3600, 3600, 2)]


DAILY_COUNTER = table("time,Today kWh", lambda at, number: f"{at},{number % 96 / 4}", 480)
PLAIN = table("time,kWh", "{at},1")
REFUSED = [
    (table("time,Usage,Demand (kW)", "{at},1,9"), {"unit": "kWh"}, "--value-column; it could be 'Usage', 'Demand"),
    (table("time,Wert,Contracted power (kW)", "{at},1,9"), {}, "may not be energy used"),
    (table("time,power_mw", "{at},1"), {}, "mW or MW; pass --unit"),
    (table("time,kWh,Unit", "{at},250,Wh"), {}, "line 2: Unit is 'Wh', but the value is called 'kWh'"),
    (halves("time,Value,Unit", "{at},250,Wh", "{at},1,kWh"), {"unit": "Wh"}, "one --unit cannot cover"),
    (table("time,Net (kWh),Export (kWh)", "{at},-1,1"), {}, "whether to subtract"),
    (table("time,Solar kWh,Export kWh", "{at},3,1"), {"value_column": "Solar kWh"}, "--export-column none"),
    (table(f"date,export,{HOURS}", "{at:%F}" + ",1" * 25, 3, "D"), {"unit": "kWh"}, "export cannot be a column"),
    (table("time,Register,kWh", "{at},Afname,1\n{at},Injectie,"), {}, "'Register' tells .* --channel-column"),
    (table("Date,Hour,Minute,kWh", "{at:%F},{at.hour},{at.minute},1"), {}, "'Minute' tells .* --time-column"),
    (table("time,timezone,kWh", "{at},EST,1"), {}, "timezone is 'EST'.* --stamp-timezone"),
    (table("Time (UTC+1),kWh", "{at},1"), {}, "--stamp-timezone"),
    (table("Interval End,kWh", "{end},1"), {"time_column": "Interval End"}, "pass --stamp end"),
    (table("time,kWh", "{at:%y-%m-%d %H:%M},1", step="h"), {}, "year may be first; pass --date-order ymd"),
    (table("time\tWh", "{at}\t1.250"), {}, "--decimal"),
    (table("Date,kWh", "{at:%F},9", 7, "D"), {"interval": "1h"}, "further apart than --interval"),
    (table("time,kW", "{at},4"), {"interval": "1h"}, "closer together than --interval"),
    (table("id,time,kWh", lambda at, number: f"{number},{at},1"), {}, "number the rows.* --meter-column none"),
    (table("time,kWh", lambda at, number: f"{at},{number * 7 % 5 + 1}"), {"cumulative": True}, "out --cumulative"),
    (DAILY_COUNTER, {}, "pass --cumulative"),
    (table("time,kWh,export kWh", lambda at, number: f"{at},1,{1000 + number}"), {}, "export's values only ever rise"),
    (PLAIN + table("time,Wh", "{at},1000", first="2026-01-14"), {}, "line 98: a second header has 'Wh' for 'kWh'"),
]


@pytest.mark.parametrize(("content", "settings", "message"), REFUSED, ids=[case[2][:30] for case in REFUSED])
def test_what_would_be_misread_is_refused(read, content, settings, message):
    with pytest.raises(InputError, match=message):
        read(content, timezone="UTC", **settings)


def test_a_daily_counter_is_read_as_the_user_says(read):
    assert sum(row[3] or 0 for row in read(DAILY_COUNTER, timezone="UTC", cumulative=True)) == 5 * 23.75
    assert sum(row[3] for row in read(DAILY_COUNTER, timezone="UTC", cumulative=False)) == 5700


def test_overlapping_exports_may_repeat_their_rows(read):
    content = table("row,time,kWh", lambda at, number: f"{2 * number},{at}Z,1\n{2 * number + 1},{at}Z,1")
    assert sorted(set(read(content))) == quarters(1)


def test_a_wide_column_that_starts_without_data(read):
    content = table("time,a,b", lambda at, number: f"{at}Z,1,{'No data' if number < 48 else 2}")
    assert sorted(read(content, wide=True, unit="kWh")) == quarters(1, meter="a") + quarters(2, meter="b")[48:]


def test_a_list_in_parquet_is_named(read):
    with pytest.raises(InputError, match="row 1: kwh is"):
        read(pd.DataFrame({"timestamp": [None, pd.Timestamp(T0, unit="s")], "kwh": [[1.0]] * 2}), "r.parquet")


def test_a_sheet_for_each_meter(read):
    stamps = pd.date_range("2026-01-13", periods=96, freq="15min").to_pydatetime()
    book = workbook(*([["time", "kWh"], *([at, kwh] for at in stamps)] for kwh in (1, 2)))
    with pytest.raises(InputError, match="--meter-column @sheet"):
        read(book, "r.xlsx", timezone="UTC")
    got = read(book, "r.xlsx", timezone="UTC", meter_column="@sheet")
    assert sorted(got) == quarters(1, meter="Sheet1") + quarters(2, meter="Sheet2")


def test_files_that_other_programs_have_touched(read):
    header = ["date", *map(dt.time, range(1, 24)), np.datetime64("1900-01-01T00:00").item()]
    got = read(workbook([header, [dt.date(2026, 1, 5), *[1] * 24]]), "readings.xlsx", unit="kWh", timezone="UTC")
    assert got == [("readings", 3600 * hour, 3600, 1) for hour in range(24)]
    assert read(zipped(**{"readings.csv": PLAIN, "README.txt": "Your data"}), "r.zip", timezone="UTC") == quarters(1)
    assert read(NEM12.replace(",", ";")) == read(NEM12.replace(",", "\t")) == read(NEM12)


def test_green_button_without_a_reading_type(read):
    feed = f"""<entry><content><IntervalBlock><interval><unitOfMeasure>kWH</unitOfMeasure>
    <secondsPerInterval>1800</secondsPerInterval></interval><IntervalReading><timePeriod><start>{T0}</start>
    </timePeriod><value>0.3</value></IntervalReading></IntervalBlock></content></entry>"""
    assert read(feed, "usage.xml") == [("usage", 0, 1800, 0.3)]


@pytest.mark.parametrize("count", [5, 96, 9000])
@pytest.mark.parametrize("last_note", ["", '"fine"'])
def test_a_quote_that_is_left_open_does_not_hide_the_rows_below(read, count, last_note):
    def with_note(note):
        notes = {3: note, count - 1: last_note}
        return table("timestamp,kwh,note", lambda at, number: f"{at},1,{notes.get(number, '')}", count).strip()

    with pytest.raises(InputError, match="line 5: a quote is not closed"):
        read(with_note('"new meter'), timezone="UTC")
    assert len(read(with_note('"new meter\n2026-01-13, by Sam"'), timezone="UTC")) == count


def test_a_nem12_record_that_has_lost_its_number_is_refused(read):
    with pytest.raises(InputError, match="the unnumbered record cannot be read"):
        read(NEM12.replace("\n400,", "\n,", 1))
