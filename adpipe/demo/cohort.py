"""Who is in the synthetic cohort, and when they were scanned."""

import datetime
import random
from dataclasses import dataclass
from typing import Literal

from adpipe.clinical import STAGES

# Numbered in the 900s and 9000s to stand apart from real ids.
SITES = ("901", "902", "903")
_FIRST_RID = 9001
_FIRST_IMAGE = 9900001
_RESCANNED_STAGES = ("CN", "AD")


@dataclass(frozen=True)
class DemoScan:
    ptid: str
    stage: str
    date: datetime.date
    image_id: str
    sex: Literal["M", "F"]
    age: float

    @property
    def rid(self) -> int:
        return int(self.ptid.rpartition("_")[2])


def plan_cohort(people_per_stage: int, seed: int) -> list[DemoScan]:
    """A scan for each person, and a second one a year later for one CN and one AD person.

    Site, sex, age and date are unrelated to the stage. Image ids read like ``I9900001``.
    """
    rng = random.Random(seed)
    scans: list[DemoScan] = []
    for person in range(people_per_stage * len(STAGES)):
        round_number, stage = person // len(STAGES), STAGES[person % len(STAGES)]
        ptid = f"{SITES[round_number % len(SITES)]}_S_{_FIRST_RID + person}"
        # One person in three joins after ADNI changed its forms.
        year = 2018 if rng.random() < 1 / 3 else 2012
        first_date = datetime.date(year, 1, 1) + datetime.timedelta(days=rng.randrange(365))
        sex: Literal["M", "F"] = "F" if rng.random() < 0.5 else "M"
        age = round(rng.uniform(62, 86), 1)
        for years in range(2 if round_number == 0 and stage in _RESCANNED_STAGES else 1):
            date = first_date + datetime.timedelta(days=365 * years)
            scans.append(DemoScan(ptid, stage, date, f"I{_FIRST_IMAGE + len(scans)}", sex, age + years))
    return scans
