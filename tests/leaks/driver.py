"""Plays moves on a site and on the model, and checks after each command and each sync."""

import os
import random
from datetime import UTC, datetime

from tests.leaks.checks import Wrong, check
from tests.leaks.commands import COMMANDS
from tests.leaks.moves import MOVES

NO_PUBLISH = "no_publish"
NAMES = [*COMMANDS, *MOVES, NO_PUBLISH]
# The usual weight is 1. What follows up an earlier move is seldom possible, so it weighs more.
_WEIGHTS = {
    **dict.fromkeys(("unblock", "resume", "add_to_renamed_folder", "return_after_purge", "approve"), 4),
    **dict.fromkeys(("edit", "allow", "finish_slow_move", "restore", "revoke"), 2),
    **dict.fromkeys(("revoke_everywhere", "block"), 0.5),
}


def chosen_names():
    """KP_TEST_LEAK_MOVES narrows a search to some moves."""
    names = [name for name in os.environ.get("KP_TEST_LEAK_MOVES", "").split(",") if name] or NAMES
    assert set(names) <= set(NAMES), f"The moves are {', '.join(NAMES)}."
    return names


class Driver:
    """A round is some commands, some moves and a sync, in that order: so a command names files as they were synced."""

    def __init__(self, story, site, seed):
        self.story, self.site, self.rng = story, site, random.Random(seed)
        self._sampling = random.Random(seed)  # apart, so that what the product answers never changes the moves

    def begin(self):
        self.story.begin(self.rng)
        self.sync()
        for machine in self.site.machines[1:]:
            self.sync(machine)

    def check(self):
        check(self.story, self.site, self._sampling)

    def kp(self, *arguments, statuses=frozenset({0})):
        self.story.log.append(f"kp {' '.join(arguments)}" + f" on the {self.site.at.name}" * self._several)
        status, output = self.site.kp(*arguments)
        if status not in statuses:
            raise Wrong(f"Exit: kp {arguments[0]} gave {status}, not one of {sorted(statuses)}\n{output}")
        return status

    @property
    def _several(self):
        return len(self.site.machines) > 1

    def play(self, name):
        """Returns whether the move was possible."""
        if name in COMMANDS:
            if done := COMMANDS[name](self.story.model, self.rng, self.kp):
                self.check()
        elif done := MOVES[name](self.story, self.rng):
            self.story.log.append(f"{name} {done}")
        self.story.paths |= {document.path for document in self.story.model.documents}
        return bool(done)

    def sync(self, machine=None, *, publish=True):
        story, self.site.at = self.story, machine or self.site.at
        self.site.write(story.files())
        story.model.sync(publish=publish)
        story.paths |= {document.path for document in story.model.documents}
        status = self.kp("sync", *([] if publish else ["--no-publish"]), statuses={0, 3})
        story.moments.append(datetime.now(UTC))
        self.check()  # first, since a leak says more than the exit status that goes with it
        if status not in story.model.exit_statuses():
            raise Wrong(f"Exit: kp sync gave {status}\n{self.site.kp('status')[1]}")

    def _play_some(self, names, count):
        for _ in range(10 * count if names else 0):
            count -= self.play(self.rng.choices(names, [_WEIGHTS.get(name, 1) for name in names])[0])
            if not count:
                return

    def round(self):
        rng, names = self.rng, chosen_names()
        commands = rng.choice((1, 2) if self._several else (0, 0, 1, 1))
        self._play_some([name for name in names if name in COMMANDS], commands)
        self._play_some([name for name in names if name in MOVES], rng.randint(3, 5) - commands)
        if NO_PUBLISH in names and rng.random() < 0.06:
            self.sync(publish=False)
        else:
            self.sync(rng.choice(self.site.machines))
