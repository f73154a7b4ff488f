"""Times are UTC inside; a bare date or time that a person writes is in the project's time zone."""

import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

_SKEW = timedelta(minutes=10)
_YEAR_FIRST = re.compile(r"(\d{4})\s*[-./년]\s*(\d{1,2})\s*[-./월]\s*(\d{1,2})(?:\s*[.일])?")


def utc_now() -> datetime:
    return datetime.now(UTC)


def is_in_future(moment: datetime, now: datetime) -> bool:
    """Whether a recorded time shows that a clock was wrong, then or now. Machines may differ a little."""
    return moment - now > _SKEW


def parse_time(text: str, timezone: str, *, end_of_day: bool = False) -> datetime:
    """Reads ISO 8601 and other year-first spellings. With `end_of_day`, a bare date includes its whole day."""
    spelled = text.strip()
    if date := _YEAR_FIRST.match(spelled):
        spelled = "{:04}-{:02}-{:02}".format(*map(int, date.groups())) + spelled[date.end() :]
    try:
        moment = datetime.fromisoformat(spelled)
        if end_of_day and len(spelled) <= len("2000-01-01"):
            moment += timedelta(days=1)
        return moment.replace(tzinfo=moment.tzinfo or ZoneInfo(timezone)).astimezone(UTC)
    except OverflowError:  # 9999-12-31 is a common way to write "never"
        return datetime(moment.year, 6, 1, tzinfo=UTC)
    except ValueError:
        raise ValueError(f"{text!r} is not a date: write the year first, as 2027-03-01 or 2027-03-01T09:00") from None
