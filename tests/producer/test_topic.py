from confluent_kafka import KafkaError

from partitioners.cluster.topics import Description, Reply
from partitioners.producer.topic import TopicView


def known(count, topic_id="first"):
    view = TopicView("orders", print)
    view.on_reply(Reply(count), 0)
    if topic_id:
        view.on_description(Description(topic_id, count))
    return view


def test_an_error_keeps_the_count():
    view = known(12)
    view.on_reply(Reply(error=KafkaError._TRANSPORT), 0)
    assert (view.count, view.usable) == (12, True)


def test_a_smaller_count_needs_another_id():
    view = known(12)
    view.on_reply(Reply(4), 0)
    view.on_description(Description("first", 4))
    assert view.count == 12
    view.on_description(Description("second", 4))
    assert (view.count, view.topic_id) == (4, "second")


def test_a_new_id_does_not_make_a_short_reply_true():
    view = known(12)
    view.on_reply(Reply(4), 0)
    view.on_description(Description("second", 12))
    view.on_description(Description("second", 4))
    assert view.count == 12


def test_a_new_topic_seen_first_by_the_admin_client_is_still_recognised():
    view = known(12)
    view.on_description(Description("second", 4))
    view.on_reply(Reply(4), 0)
    view.on_description(Description("second", 4))
    assert view.count == 4


def test_with_no_id_librdkafkas_refusal_shrinks_it():
    view = known(12, topic_id=None)
    view.on_reply(Reply(4), 0)
    assert view.count == 12
    view.on_refusal()
    view.on_reply(Reply(4), 0)
    assert (view.count, view.usable) == (4, True)


def test_with_no_id_a_smaller_count_is_believed_once_it_has_stood():
    view = known(12, topic_id=None)
    for now, count in [(10, 4), (14, 12), (16, 4), (20, 4)]:
        view.on_reply(Reply(count), now)
        assert view.count == 12
    view.on_reply(Reply(4), 21)
    assert view.count == 4
