"""The running groups that obey no fence, which a change therefore waits for."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from partitioners.moves.asking import Asking, Commits, FirstVisible, Group, Groups, Watermarks, between, some
from partitioners.moves.wording import named

#: Over two of the usual commit intervals. A group that had records to read there would have committed.
QUIET = 12.0


def is_waited_for(group: Group, ignored: Collection[str] = ()) -> bool:
    return group.is_running and not group.obeys_fences and group.name not in ignored


class PlainGroups:
    def __init__(self, ignored: Collection[str] = ()) -> None:
        self.groups: dict[str, Group] = {}
        self._ignored = ignored
        #: For a group and a partition where it has no commit: that partition's end, and since when.
        self._quiet: dict[tuple[str, int], tuple[int, float]] = {}
        self._exempt: dict[tuple[str, int], int] = {}
        #: For a span that has been read: its first visible offset, or its end.
        self._visible: dict[tuple[int, range], int] = {}

    def look(self) -> Asking[None]:
        """A group that has been seen running may only be restarting, so it is still waited for."""
        found: list[Group] = yield Groups()
        for group in found:
            if group.obeys_fences:
                self.groups.pop(group.name, None)
            elif group.name in self.groups or is_waited_for(group, self._ignored):
                self.groups[group.name] = group

    def read_commits(self, names: Collection[str]) -> Asking[None]:
        for name in names:
            self.groups[name] = replace(self.groups[name], commits=(yield Commits(name)))

    def note_quiet(self, now: float, ends: Mapping[int, int]) -> None:
        """A group that started at a partition's end, and has got nothing since, has no commit there."""
        quiet = {}
        for group in self.groups.values():
            for partition in ends.keys() - group.commits.keys():
                end, since = self._quiet.get((group.name, partition), (-1, now))
                quiet[group.name, partition] = ends[partition], since if end == ends[partition] else now
        self._quiet = quiet
        self._exempt = {
            place: end
            for place, (end, since) in quiet.items()
            if now - since >= QUIET and self.groups[place[0]].commits
        }

    def may_be_exempted(self, behind: Mapping[str, Collection[int]]) -> bool:
        """Whether all that these groups lack is commits that a quiet spell would excuse."""
        commits = {name: self.groups[name].commits for name in behind}
        return all(commits[name] and not commits[name].keys() & set(behind[name]) for name in behind)

    def unassigned(self, partitions: Collection[int]) -> list[str]:
        wanted = set(partitions)
        return [g.name for g in self.groups.values() if g.assigned is not None and wanted - set(g.assigned)]

    def behind(
        self, ends: Mapping[int, int], lows: Mapping[int, int], sources: Collection[int]
    ) -> Asking[dict[str, list[int]]]:
        """Return each group that has records to handle below `ends`, with the partitions that they are on."""
        found = {}
        for name, group in self.groups.items():
            starts = {p: max(lows.get(p, 0), group.commits.get(p, 0)) for p in ends}
            spans = between(starts, ends)
            exempt = {p for p in sources if p in spans and self._exempt.get((name, p)) == ends[p]}
            # Silence on one partition means nothing from a group that lags on another.
            needed = {*sources, *(group.commits if exempt else ())} - exempt
            if partitions := (yield from self._unhandled({p: spans[p] for p in needed & spans.keys()})):
                found[name] = partitions
        return found

    def describe(self, behind: Mapping[str, Collection[int]]) -> str:
        name, partitions = next(iter(behind.items()))
        missing = [p for p in partitions if p not in self.groups[name].commits]
        what = f"commit on {named('partition', missing)}, where it has no commit"
        what = what if missing else f"catch up on {named('partition', partitions)}"
        text = f"the group {name!r} to {what}"
        return text + f", and for {some(list(behind)[1:])}" * (len(behind) > 1)

    def _unhandled(self, spans: Mapping[int, range]) -> Asking[list[int]]:
        """A consumer commits past its last record, but not past the markers and aborted records after it."""
        if unread := {p: span for p, span in spans.items() if (p, span) not in self._visible}:
            stable = yield Watermarks("stable", list(unread))
            if decided := {p: span for p, span in unread.items() if stable[p] >= span.stop}:
                first = yield FirstVisible(decided)
                self._visible |= {(p, span): first.get(p, span.stop) for p, span in decided.items()}
        return sorted(p for p, span in spans.items() if self._visible.get((p, span), -1) < span.stop)
