"""Random apps of windows, aggregates and output rates, and traces for them."""

ATTRIBUTES = "(id int, k string, n int, d double, at long)"
CONDITIONS = (
    "count() <= 3",
    "sum(id % 5) < 9",
    "max(id % 7) - min(id % 7) < 4",
    "first.k == last.k",
    "last.id - first.id < 4",
    "count() < 5 and eventTimestamp(last) - eventTimestamp(first) < 1500",
    "avg(d) < 3.5",
    "n != 2",
)


def trace(random, length=40, nulls=0.1):
    ts, at, records = 1_000, 20_000, []
    for number in range(length):
        ts += random.choice((0, 1, 100, 250, 250, 500, 1_000, 3_000))
        at += random.choice((0, 250, 250, 500, 1_000, 4_000, -250))
        data = {"id": number, "k": random.choice("pppqqr"), "n": random.randint(-2, 6), "at": at}
        data["d"] = random.randint(-8, 24) / 4
        if random.random() < nulls:
            data[random.choice(("k", "n", "d", "at"))] = None
        records.append({"stream": "A", "ts": ts, "data": data})
    return [*records, {"ts": ts + 10_000}]


class Apps:
    def __init__(self, random):
        self.random = random
        self.pick = random.choice

    def maybe(self, chance, text):
        return text if self.random.random() < chance else ""

    def app(self, kind):
        """A query over this kind of window. Its input may come in chunks, late, or from a timer."""
        feeder = self.maybe(
            0.35, self.pick(("#window.lengthBatch(4)", "#window.timeBatch(1 sec)", "#window.delay(500)"))
        )
        feeder = feeder or self.maybe(0.1, "#window.time(1 sec) select * output snapshot every 1 sec")
        query = self.query("B" if feeder else "A", kind)
        if self.maybe(0.2, "yes"):
            query = f"partition with (k of {'B' if feeder else 'A'}) begin {query} end;"
        return f"define stream A {ATTRIBUTES};\n{feeder and f'from A{feeder} insert into B;'}\n{query}"

    def query(self, stream, kind):
        window = kind and f"#window.{kind}({self.arguments()[kind]}){self.maybe(0.1, '[n > 0]')}"
        rows = self.pick(("", "", "expired events", "all events")) if kind else ""
        rate = self.maybe(0.25 if kind else 1, self.rate())
        rows = "" if "snapshot" in rate else rows
        return f"from {stream}{self.maybe(0.2, '[n < 5]')}{window} {self.selection()} {rate} insert {rows} into Out;"

    def arguments(self):
        pick, maybe = self.pick, self.maybe
        size, time = self.random.randint(1, 4), pick(("500L", "1 sec", "2500L"))
        flag, condition = pick(("", ", true", ", false")), f"'{pick(CONDITIONS)}'"
        order = ", ".join(name + pick(("", ", 'asc'", ", 'desc'")) for name in self.random.sample("knd", pick((1, 2))))
        return {
            "batch": pick(("", "0", "2", "3")),
            "cron": "'*/2 * * * * ?'",
            "delay": time,
            "expression": condition,
            "expressionBatch": condition + maybe(0.7, f", {pick(('true', 'false', 'n > 2'))}{flag}"),
            "externalTime": f"at, {time}",
            "externalTimeBatch": f"at, {time}"
            + maybe(0.8, f", {pick(('0', '300', 'at'))}{maybe(0.8, f', {pick((0, 500, 750, 2000))}{flag}')}"),
            "frequent": f"{pick((1, 2, 2, 3))}{pick((', k', ', k', ', n', ', k, n', ''))}",
            "hopping": f"{time}, {pick(('500', '1 sec'))}",
            "length": str(pick((0, size, size, 9))),
            "lengthBatch": f"{pick((0, size, size, size))}{flag}",
            "lossyFrequent": f"{pick(('0.3, 0.1', '0.5, 0.25', '0.2, 0.2'))}{pick((', k', ', n', ', n', ''))}",
            "session": f"{time}{maybe(0.7, ', k')}{maybe(0.4, pick((', 250L', ', 500L')))}",
            "sort": f"{size}, {order}",
            "time": time,
            "timeBatch": f"{time}{maybe(0.5, ', 300')}{flag}",
            "timeLength": f"{time}, {size}",
        }

    def selection(self):
        if self.maybe(0.3, "yes"):
            return "select id, k, n, d, at"
        numeric = ("sum", "avg", "min", "max", "min", "max", "stdDev", "minForever", "maxForever")
        choices = [f"{function}({self.pick('nd')})" for function in numeric]
        choices += ["count()", "distinctCount(n)", "and(n > 0)", "or(n > 4)", "sizeOfSet(unionSet(createSet(n)))"]
        values = ", ".join(f"{self.pick(choices)} as v{number}" for number in range(self.pick((1, 2, 3))))
        having = self.maybe(0.35, self.pick(("having id % 3 == 0", "having count() > 1", "having sum(n) > 4")))
        return f"select id, k, at, {values} {self.maybe(0.5, 'group by k')} {having}"

    def rate(self):
        keeps = self.pick(("", "all", "first", "last", "snapshot"))
        counted = keeps != "snapshot" and self.maybe(0.5, f"{self.pick((1, 2, 3))} events")
        return f"output {keeps} every {counted or self.pick(('500 millisec', '2 sec'))}"
