"""A group of `OrderedConsumer`s, whose members join, crash and trade partitions."""

from partitioners.moves.asking import Group
from tests.moves.simulated.member import Member


class OurGroup:
    def __init__(self, world, name):
        self.name, self._world, self._clock = name, world, world.clock
        self.handled, self.commits = [], {}
        # Without the right to, it knows only headers, and so cannot follow one that points to a cut.
        self.reads_cuts = world.most_named == 1 or world.clock.chance(0.25)
        self.slowness = [
            world.clock.random.choice([0.01, 0.01, 0.3, 1.5]) for _ in range(world.MOST_PARTITIONS)
        ]
        self._members = [Member(world, self) for _ in range(world.clock.random.choice([1, 2, 2, 3]))]
        self._owners, self._is_rebalancing = [], False
        world.clock.spawn(self._watch_count())
        if world.clock.chance(0.5):
            world.clock.spawn(self._churn())

    @property
    def is_at_end(self):
        commits = self.commits
        logs = enumerate(self._world.kafka.logs)
        return all(log.next_visible(commits[p].offset if p in commits else 0) == len(log) for p, log in logs)

    def describe(self):
        return Group(self.name, {p: commit.offset for p, commit in self.commits.items()}, obeys_fences=True)

    def _watch_count(self):
        while True:
            yield from self._rebalance(moving=0)
            while len(self._owners) == len(self._world.kafka.logs):
                yield self._world.kafka.grew
            yield self._clock.lag(5)

    def _churn(self):
        for _ in range(3):
            yield 6 * self._clock.fraction()
            yield from self._rebalance(moving=0.4)
            if self._clock.chance(0.5):
                yield from self._rebalance(moving=0, has_crash=True)

    def _rebalance(self, *, moving, has_crash=False):
        clock, members, owners = self._clock, self._members, self._owners
        while self._is_rebalancing:
            yield 0.1
        self._is_rebalancing = True
        if has_crash:
            self._world.note(f"a member of {self.name} crashes")
            members.pop(0).crash()
            members.append(Member(self._world, self))
        owners += [None] * (len(self._world.kafka.logs) - len(owners))
        free = [p for p, owner in enumerate(owners) if owner not in members or clock.chance(moving)]
        for partition in free:
            if owners[partition] in members:
                owners[partition].revoke(partition)
            owners[partition] = clock.random.choice(members)
        for member in members:
            if taken := [partition for partition in free if owners[partition] is member]:
                self._world.note(f"member {members.index(member)} of {self.name} takes {taken}")
                yield from member.assign(taken)
        self._is_rebalancing = False
