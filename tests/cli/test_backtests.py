from pathlib import Path

APP = """define stream HR (patient string, value int);
@primaryKey('patient') define table Limits (patient string, high double);
@info(name='high') from HR join Limits on HR.patient == Limits.patient and HR.value > Limits.high {}
select HR.patient as patient, HR.value as value insert into High;"""


def test_a_draft_starts_from_the_live_thresholds(admin, tenant):
    tenant.deploy("high", APP.format(""))
    rows = {"rows": [{"patient": "00042", "high": 120.5}]}
    tenant.http.post(f"{tenant.path}/apps/high/tables/Limits/rows", json=rows).raise_for_status()
    tenant.post("HR", [{"patient": "00042", "value": value} for value in (110, 125, 140)])
    live = tenant.wait_for(2)
    tenant.wait_for(3, "readings")
    Path("high.siddhi").write_text(APP.format("+ 10"))

    shown = admin("backtests", "run", "high.siddhi", "--report")
    assert ["High", "2", "1", "0", "1"] in map(str.split, shown.stdout.splitlines())
    assert "3 in, 1 out" in shown.stderr
    (removed,) = admin.json("backtests", "differences", shown.stderr.split()[-1])
    assert removed == {"change": "removed"} | {key: live[0][key] for key in ("stream", "ts", "data", "evidence")}

    Path("beats.csv").write_text("taken,patient,value\n1,00042,125\n2,00042,high\n3,00042,150\n")
    flat = ("beats.csv", "--stream", "HR", "--time", "taken", "--time-unit", "s")
    shown = admin("backtests", "run", "high.siddhi", *flat)
    assert ["High", "2", "1", "0", "1"] in map(str.split, shown.stdout.splitlines())
    assert admin("run", "high.siddhi", *flat).stderr.splitlines()[0].removeprefix("beats.csv") in shown.stderr
    assert [each["state"] for each in admin.json("backtests", "list")] == ["done", "done"]
    assert tenant.items("events") == live

    Path("high.siddhi").write_text(APP.format("+"))
    assert "high.siddhi:4:" in admin.error("backtests", "run", "high.siddhi")
