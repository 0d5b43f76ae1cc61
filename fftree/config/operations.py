"""When the monitor runs and whom it tells."""

import re
from datetime import datetime
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from pydantic import Field, field_validator

from fftree.config.data import TimeZone
from fftree.config.section import Name, Section
from fftree.notify import DEFAULT_URLS_VARIABLE

_WEEK = 7 * 86_400


class Schedule(Section):
    cron: Name = "0 2 * * *"
    timezone: TimeZone = "UTC"
    retries: int = Field(default=2, ge=0, le=20)
    retry_delay_seconds: float = Field(default=10, ge=0, le=3600)
    queue_seconds: float = Field(default=3600, ge=0, le=_WEEK)  # behind another run
    # By default, room for a pull and its two retries at an hour each, and an hour for the rest.
    timeout_seconds: float = Field(default=4 * 3600, gt=0, le=_WEEK)

    @field_validator("cron")
    @classmethod
    def _fires(cls, cron: str) -> str:
        try:
            _, _, day, month, weekday = cron.upper().split()
            for each in (cron, f"0 0 {day} {month} *"):
                next(CronSim(each, datetime.now()))
        except (ValueError, CronSimError, StopIteration):
            raise ValueError(
                "expected five cron fields (minute, hour, day, month, weekday), "
                'such as "0 2 * * *" for 02:00 every night'
            ) from None
        # Prefect's parser knows less, and is too slow to import here. A test compares the two.
        is_nth = ["#" in each for each in weekday.split(",")]
        if "W" in day or "L" in weekday or (any(is_nth) and not (all(is_nth) and day == "*")):
            raise ValueError(
                "Prefect cannot schedule W, L as a weekday, or # beside other days. "
                'It can schedule "0 2 L * *", the last day, and "0 2 * * 5#2", the second Friday'
            )
        return cron

    def last_due(self, now: datetime) -> datetime:
        """The latest scheduled time before `now`."""
        return next(CronSim(self.cron, now.astimezone(ZoneInfo(self.timezone)), reverse=True))


class Notify(Section):
    urls_env: Name = DEFAULT_URLS_VARIABLE

    @field_validator("urls_env")
    @classmethod
    def _names_a_variable(cls, name: str) -> str:
        if not re.fullmatch(r"[A-Za-z_]\w*", name):
            raise ValueError(
                "expected the name of an environment variable. "
                "The URLs hold secrets, so they go in that variable and not in this file"
            )
        return name
