"""The trie and the intersection of filters, against Paho's matcher applied to one filter at a time."""

import functools
import itertools
import random

from paho.mqtt.client import topic_matches_sub

from cepaas_broker.topics import SubscriptionTrie, intersect

matches = functools.cache(topic_matches_sub)


def paths(levels, depths):
    return ["/".join(path) for depth in depths for path in itertools.product(levels, repeat=depth)]


def filters(levels, depths):
    stems = paths([*levels, "+"], depths)
    return ["#", *stems, *(f"{stem}/#" for stem in stems)]


def test_the_trie_agrees_with_a_scan_as_subscriptions_come_and_go():
    all_filters, topics = filters(["a", "b", "", "$s"], [1, 2, 3]), paths(["a", "b", "", "$s"], [1, 2, 3, 4])
    for seed in range(20):
        chance, trie, held = random.Random(seed), SubscriptionTrie(), {}
        pool = chance.sample(all_filters, 40)
        for _ in range(300):
            key = (chance.choice(pool), chance.randrange(3))
            if chance.random() < 0.6:
                held[key] = chance.randrange(3)
                trie.add(key[0], key, held[key])
            else:
                held.pop(key, None)
                trie.remove(key[0], key)
            topic = chance.choice(topics)
            expected = [(key, qos) for key, qos in held.items() if matches(key[0], topic)]
            assert sorted(trie.match(topic)) == sorted(expected), f"seed {seed}"
        for key in held:
            trie.remove(key[0], key)
        assert not trie, f"seed {seed}"


def test_an_intersection_matches_exactly_what_both_filters_match():
    topics = paths("abc", [1, 2, 3, 4])

    @functools.cache
    def matched(topic_filter):
        return {topic for topic in topics if matches(topic_filter, topic)}

    for first, second in itertools.product(filters("ab", [1, 2, 3]), repeat=2):
        both = intersect(first, second)
        assert (matched(both) if both else set()) == matched(first) & matched(second), (first, second)
        assert both is None or matched(both)
