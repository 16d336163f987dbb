from partitioners.moves.changes import Cut
from partitioners.moves.fences import Fence
from partitioners.moves.following import Following

RULE = {"version": 1, "partitions": 2, "settings": {"partitioner": "java"}}


class Outlet(list):
    """A plan is the one key's partition, and a name."""

    def locate(self, record, plan):
        return plan[0]

    def collect(self):
        return 0

    def queue(self, record, partition, headers, on_report):
        self.append((partition, [Fence.decode(value).after for _, value in headers]))


def test_a_key_that_left_and_came_back_in_cuts_that_were_missed_is_fenced():
    following, sent = (
        Following("t", Cut(base=None, change=None, rule=RULE, topic_id=""), (0, "first")),
        Outlet(),
    )
    following.on_count(2)
    following.on_lease(10)
    following.on_lease_written(50)
    back = Cut(base=2, change=3, rule=RULE, topic_id="", starts={0: 5}, after={0: 5, 1: 7}, fenced=[0, 1])
    following.on_cut(back, (0, "third"), 50)
    following.on_lease(60)
    following.holds.send(sent, "record", 51)
    assert sent == [(0, [{0: 5, 1: 7}])]
