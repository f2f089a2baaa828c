import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cepaas.policy import Bucket, Buckets, Policy, Rate, Reported, Rulebook, Rules
from cepaas.policy.compliance import reasons

seeded = settings(derandomize=True, max_examples=60, deadline=None)
GROUPS = ["icu", "home", "lab"]

rules = st.fixed_dictionaries(
    {}, optional={name: st.none() | st.integers(1, 99) for name in ("payload_bytes_max", "connections_max")}
).map(Rules.model_validate)
targets = st.sampled_from([{}, {"device": "mine"}, {"device": "other"}, *({"group": each} for each in GROUPS)])
rulebooks = st.lists(st.tuples(rules, targets, st.integers(-1, 1)), max_size=8).map(
    lambda drawn: [Policy(f"p{n}", 1, each, priority=rank, **target) for n, (each, target, rank) in enumerate(drawn)]
)
rates = st.builds(Rate, messages_per_second=st.floats(0.1, 1000), burst=st.integers(1, 20))
gaps = st.lists(st.floats(0, 2), min_size=1, max_size=40)


def beats(one, other):
    levels = ["tenant", "group", "device"]
    if one.level != other.level:
        return levels.index(one.level) > levels.index(other.level)
    return one.priority > other.priority or (one.priority == other.priority and one.name < other.name)


@seeded
@given(rulebooks, st.lists(st.sampled_from(GROUPS)))
def test_each_rule_comes_from_the_policy_that_beats_all_others_which_set_it(policies, groups):
    effective = Rulebook(random.Random(1).sample(policies, len(policies))).effective("mine", groups)
    applying = [each for each in policies if each.level == "tenant" or each.device == "mine" or each.group in groups]
    for rule in ("payload_bytes_max", "connections_max"):
        setting = [each for each in applying if rule in each.rules.model_fields_set]
        winners = [one for one in setting if all(one is other or beats(one, other) for other in setting)]
        assert [effective.sources.get(rule)] == (winners or [None])
        assert getattr(effective.rules, rule) == (getattr(winners[0].rules, rule) if winners else None)


@seeded
@given(rates, gaps)
def test_messages_go_in_order_never_over_the_rate_and_never_later_than_they_must(rate, gaps):
    bucket, now, sent = Bucket(rate, 0.0), 0.0, []
    for gap in gaps:
        now += gap
        # From message i to this one, the burst goes at once and each further one needs its share of a second.
        bounds = [at + (len(sent) - i + 1 - rate.burst) / rate.messages_per_second for i, at in enumerate(sent)]
        sent.append(now + bucket.take(now))
        assert sent[-1] == pytest.approx(max([now, *bounds]), abs=1e-6)


@seeded
@given(rates, gaps)
def test_asking_in_vain_changes_nothing(rate, gaps):
    patient, nagging, now = Bucket(rate, 0.0), Bucket(rate, 0.0), 0.0
    for gap in gaps:
        nagging.take(now + gap / 2)
        nagging.give_back()
        now += gap
        assert nagging.take(now) == pytest.approx(patient.take(now), abs=1e-6)


def test_idle_senders_are_forgotten_and_a_debt_is_not():
    buckets, rate = Buckets(), Rate(messages_per_second=1)
    for _ in range(20_000):
        buckets.of("debtor", rate, 0).take(0)
    for second in range(10_000):
        buckets.of(str(second), rate, second).take(second)
    assert len(buckets) <= 1024
    assert buckets.of("debtor", rate, 10_000).take(10_000) == 10_000


@pytest.mark.parametrize(
    ("asked", "good", "bad"),
    [
        ({"blocked_applications": ["Game"]}, {"applications": ["chat"]}, {"applications": ["game"]}),
        ({"allowed_applications": ["scep"]}, {"applications": ["SCEP"]}, {"applications": ["scep", "game"]}),
        ({"allowed_applications": []}, {"applications": []}, {"applications": ["game"]}),
        ({"require_encryption": True}, {"encrypted": True}, {"encrypted": False}),
        ({"wifi": {"ssid": "Ward"}}, {"wifi_ssid": "Ward"}, {"wifi_ssid": "ward"}),
        ({"vpn": {"server": "vpn.example"}}, {"vpn_server": "VPN.example"}, {"vpn_server": "other.example"}),
        ({"sampling_hz": 125}, {"sampling_hz": 124.9}, {"sampling_hz": 100}),
    ],
)
def test_a_setting_complies_only_if_it_is_reported_as_asked(asked, good, bad):
    def broken(report):
        return [reason.rule for reason in reasons(Rules(**asked), Reported(**report))]

    assert broken(good) == []
    assert broken(bad) == broken({}) == list(asked)
    assert reasons(Rules(), Reported(**bad)) == []
