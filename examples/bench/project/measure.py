"""Checks words.py, or times it. The spec freezes this file, so no candidate can go easy on itself."""

import json
import os
import random
import sys
import time
import timeit

from words import distinct, ranked


def check():
    assert distinct(["b", "a", "b", "c"]) == ["b", "a", "c"], "distinct must keep the order"
    assert distinct(list("the order matters")) == list("the ordmas"), "distinct must keep the order"
    assert ranked(["a", "ccc", "bb"]) == ["ccc", "bb", "a"], "ranked must put the longest first"


def measure():
    rng = random.Random(int(os.environ["PADDOCK_SEED"]))
    words = [str(rng.randrange(1000)) for _ in range(5000)]
    seconds = {}
    for f in (distinct, ranked):
        # Processor time suffers less than the wall clock from whatever else is running.
        seconds[f.__name__] = min(timeit.repeat(lambda: f(words), timer=time.process_time, number=1, repeat=5))
    print(seconds)
    with open(os.environ["PADDOCK_RESULT"], "w") as result:
        json.dump({"metrics": seconds, "units": dict.fromkeys(seconds, "sec")}, result)


check() if "--check" in sys.argv else measure()
