"""Turns seeds into runs.

A sync costs more than all else, so most runs make one. For depth, such a run goes on from what an earlier
seed left behind. The seed decides which, so a seed that is repeated alone replays those first.
"""

import random
import traceback
from copy import deepcopy
from functools import partial
from itertools import groupby

from tests.leaks.checks import Wrong
from tests.leaks.driver import Driver
from tests.leaks.site import Site, copy_site
from tests.leaks.story import Story

BLOCK = 25
TWO_MACHINES_EVERY = 4 * BLOCK
_CHAIN = 5
_LONG_ROUNDS = 4


def has_two_machines(seed):
    return seed % TWO_MACHINES_EVERY == BLOCK - 1


def is_long(seed):
    return seed % BLOCK == BLOCK - 2


def failure_of(seed, story, play):
    """Returns a report if `play` goes wrong."""
    try:
        play()
    except Exception as error:
        cause = str(error) if isinstance(error, Wrong) else traceback.format_exc()
        return "\n    ".join((f"Seed {seed}: {cause}", *story.log))
    return None


def chains(seeds, step=1):
    """For a store or an index on a server, which cannot be copied: the lists of seeds that share one.

    The seeds lie `step` apart. Each list begins with the earlier ones that its last seed goes on from.
    """
    for _, group in groupby(seeds, lambda seed: seed // step // _CHAIN):
        last = max(group)
        yield list(range(last - last // step % _CHAIN * step, last + 1, step))


def failures_of_chain(seeds, open_site):
    """Each seed plays one round. After a failure, the next one begins on a new site."""
    remaining = list(seeds)
    while remaining:
        story = Story()
        with open_site(remaining[0]) as site:
            while remaining:
                seed = remaining.pop(0)
                if failure := failure_of(seed, story, partial(_go_on, Driver(story, site, seed), seed)):
                    yield failure
                    break


def _go_on(driver, seed):
    if not driver.story.moments:
        driver.begin()
    driver.story.log.append(f"-- seed {seed}")
    driver.round()


class Block:
    """The runs of up to `BLOCK` neighbouring seeds, on local disk with the embedded engine."""

    def __init__(self, folder, top, prepared):
        self._folder, self._top, self._prepared = folder, top, prepared
        self._ends, self._failures = {}, {}

    def failure(self, seed):
        self._end(seed)
        return self._failures[seed]

    def _end(self, seed):
        """The folder and the story after this seed's run, or before it if it failed."""
        if seed not in self._ends:
            first = seed - seed % BLOCK
            earlier = random.Random(f"before {seed}").randrange(first - 1, seed)
            start = self._prepared if earlier < first else self._end(earlier)
            folder, story = copy_site(start[0], self._folder / str(seed)), deepcopy(start[1])
            story.log.append(f"-- seed {seed}")
            self._failures[seed] = failure_of(seed, story, lambda: self._play(seed, folder, story))
            self._ends[seed] = start if self._failures[seed] else (folder, story)
        return self._ends[seed]

    def _play(self, seed, folder, story):
        site = Site(folder, self._top)
        site.at.behind = False
        site.at.reader.search("anything", mode="keyword")  # from here on it has a view that can go stale
        driver = Driver(story, site, seed)
        for _ in range(_LONG_ROUNDS if is_long(seed) else 1):
            driver.round()
