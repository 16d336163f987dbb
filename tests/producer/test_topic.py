from confluent_kafka import KafkaError

from partitioners.producer.topic import Description, Reply, TopicView


def known(count, topic_id="first"):
    view = TopicView("orders")
    view.on_reply(Reply(count))
    if topic_id:
        view.on_description(Description(topic_id, count))
    return view


def test_an_error_keeps_the_count():
    view = known(12)
    view.on_reply(Reply(error=KafkaError._TRANSPORT))
    assert (view.count, view.usable) == (12, True)


def test_a_smaller_count_needs_another_id():
    view = known(12)
    view.on_reply(Reply(4))
    view.on_description(Description("first", 4))
    assert view.count == 12
    view.on_description(Description("second", 4))
    assert (view.count, view.topic_id) == (4, "second")


def test_a_new_id_does_not_make_a_short_reply_true():
    view = known(12)
    view.on_reply(Reply(4))
    view.on_description(Description("second", 12))
    view.on_description(Description("second", 4))
    assert view.count == 12


def test_a_new_topic_seen_first_by_the_admin_client_is_still_recognised():
    view = known(12)
    view.on_description(Description("second", 4))
    view.on_reply(Reply(4))
    view.on_description(Description("second", 4))
    assert view.count == 4


def test_with_no_id_only_librdkafkas_refusal_shrinks_it():
    view = known(12, topic_id=None)
    view.on_reply(Reply(4))
    assert view.count == 12
    view.on_refusal()
    view.on_reply(Reply(4))
    assert (view.count, view.usable) == (4, True)
