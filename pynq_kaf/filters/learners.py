"""What each algorithm learns, what it can be tuned by, and where it runs."""

from typing import NamedTuple


class Learner(NamedTuple):
    method: str  # the engines' name for it
    tunable: tuple[str, ...]
    has_kernel: bool = True
    takes_steps: bool = True  # gradient steps. Only these learners have linear taps, solves and a core
    textbook_size: int | None = None  # the dictionary's limit with preprocess=None, where no core sets one
    usual_size: int = 256  # and with preprocessing, since a drifting signal would fill any
    advice: str = ""  # after it has diverged, unless that is a smaller eta


KNLMS_FAMILY = ("knlms", "dknlms", "mdknlms", "dknlms-dg", "dknlms-ct")
_LMS_ADVICE = "eta must be below 2 over the rows' squared length, which is large with an offset"
LEARNERS = {
    **dict.fromkeys(KNLMS_FAMILY, Learner("knlms", ("gamma", "eta", "mu0"))),
    "lms": Learner("lms", ("eta",), has_kernel=False, advice=_LMS_ADVICE),
    "nlms": Learner("knlms", ("eta",), has_kernel=False),
    "krls": Learner("krls", ("gamma",), takes_steps=False, textbook_size=1000, advice="try a larger nu"),
    "krls-t": Learner(
        "krls-t", ("gamma",), takes_steps=False, textbook_size=100, usual_size=100, advice="try a larger nu"
    ),
}
