"""The console's order of alarms, which it makes from several of the API's lists."""

from functools import partial

import httpx

from cepaas.console.api import Api
from cepaas.console.widgets import alarms
from tests.core.test_explaining import HR, run

SOURCE = f"""{HR}
@alarm(key='patient', severity='critical') define stream Fast (patient string);
@alarm(key='patient', severity='info') define stream Slow (patient string);
from HR[value > 120] select patient insert into Fast;
from HR[value < 50] select patient insert into Slow;"""


def test_pages_hold_each_alarm_once_with_the_unanswered_and_gravest_first(ward):
    values = {"a": 130, "b": 40, "c": 130, "d": 130, "e": 40, "f": 130}
    run(ward, SOURCE, *((n, {"patient": key, "value": values[key]}) for n, key in enumerate(values)))
    (answered,) = ward.items("/alarms", key="f")
    ward.call("POST", f"/alarms/{answered['id']}/acknowledge").raise_for_status()
    client, headers = ward.core.client, {"Authorization": f"Bearer {ward.token}"}
    http = httpx.AsyncClient(transport=httpx.ASGITransport(client.app), base_url="http://test/api/v1", headers=headers)

    def pages(**wanted):
        page = {"next": "0:"}
        while page["next"]:
            fetch = partial(alarms.urgent_first, Api(http).of_tenant(ward.id), cursor=page["next"], **wanted)
            page = client.portal.call(fetch)
            yield "".join(alarm["key"] for alarm in page["items"])

    assert list(pages(limit=2)) == ["dc", "ae", "bf"]
    assert list(pages(limit=3)) == ["dca", "ebf"]
    assert list(pages(limit=3, severity="critical", state="active")) == ["dca"]
