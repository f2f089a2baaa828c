"""Random apps that mix the parts of the language: functions, triggers, tables, named windows, ranges, rates."""

from tests.engine.generating import ATTRIBUTES, RAW, Apps


class MixedApps(Apps):
    def __init__(self, random):
        super().__init__(random)
        self.definitions = []
        self.keyed = self.maybe(0.7, "@primaryKey('k', 'n')")

    def app(self):
        faulty = [name for name in RAW if self.maybe(0.3, "yes")]
        for name in RAW:
            on_error = "@OnError(action='stream')" if name in faulty else ""
            self.definitions.append(f"{on_error} define stream {name} {ATTRIBUTES};")
        self.definitions.append(f"{self.keyed} define table T {ATTRIBUTES};")
        self.streams += [f"!{name}" for name in faulty]
        kinds = (self.query, self.query, self.partition, self.trigger, self.named_window, self.write, self.join)
        statements = [self.pick(kinds)() for _ in range(self.pick((1, 2, 3, 4)))]
        statements.insert(self.random.randint(0, len(statements)), f"from {self.pick(RAW)} insert into T;")
        return "\n".join(self.definitions + statements)

    def name(self, prefix="S"):
        return f"{prefix}{self.random.randrange(10**9)}"

    def into(self, rows=""):
        self.streams.append(name := self.name())
        return f"insert {rows} into {name};"

    def stream(self):
        return self.pick([name for name in (*self.streams, *self.streams[-1:] * 2) if not name.startswith("!")])

    # Statements

    def query(self, prefix=""):
        faults = [name for name in self.streams if name.startswith("!")]
        if faults and not prefix and self.maybe(0.3, "yes"):
            return f"from {self.pick(faults)} select id, k, n, d {self.into()}"
        if not prefix and self.maybe(0.25, "yes"):
            test = self.pick(("T.k == {0}.k", "T.n == {0}.n and T.k == {0}.k", "T.n > {0}.n", "{0}.d == T.n"))
            stream = self.pick(RAW)
            return f"from {stream}[{self.maybe(0.3, 'not')} (({test.format(stream)}) in T)] {self.into()}"
        return super().query(prefix)

    def partition(self):
        key = self.pick(("k", "n < 2 as 'low' or n > 3 as 'high'", "n < 4 as 'low' or d > 1 as 'high'"))
        keys = [f"{key} of {name}" for name in self.streams if name[0] != "!" and (name == "A" or self.maybe(0.9, "y"))]
        queries = [Apps.query(self, "#") for _ in range(self.pick((0, 1, 2)))] + [Apps.query(self)]
        self.streams = [name for name in self.streams if not name.startswith("#")]
        return f"partition with ({', '.join(keys)}) begin {' '.join(queries)} end;"

    def trigger(self):
        name = self.name("Tick")
        at = self.pick(("'start'", "every 1 sec", "every 2500 millisec", "'0,7,8,30 * * * * ?'"))
        self.definitions.append(f"define trigger {name} at {at};")
        columns = "convert(triggered_time, 'int') as id, 'p' as k, time:extract(triggered_time, 'second') % 5 as n"
        return f"from {name} select {columns}, 0.5 as d {self.into()}"

    def named_window(self):
        name, passes = self.name("W"), self.pick(("all", "all", "current", "expired"))
        window = self.pick(("length(2)", "time(2 sec)", "lengthBatch(3)", "timeBatch(2 sec)"))
        self.batched |= "Batch" in window
        self.definitions.append(f"define window {name} {ATTRIBUTES} {window} output {passes} events;")
        writers = [f"from {self.stream()} insert into {name};" for _ in range(self.pick((1, 2)))]
        selection = "select id, k, n, d" if passes == "expired" else self.selection([""])
        rows = self.pick(("", "all events", "expired events")) if passes == "all" else f"{passes} events"
        return f"{' '.join(writers)} from {name}{self.maybe(0.3, '[n > 0]')} {selection} {self.into(rows)}"

    def write(self):
        action = self.pick(("insert into T", "delete T on T.n == n", "update T set T.d = d on T.k == k"))
        return f"from {self.stream()} select id, k, n, d {action};"

    def join(self):
        def side():
            return f"{self.stream()}#window.{self.pick(('length(2)', 'time(1 sec)'))}"

        kind = self.pick(("join", "left outer join"))
        source = f"{side()} as l {kind} {self.pick((side(), 'T'))} as r on l.k == r.k"
        return f"from {source} select l.id as id, l.k as k, {self.number(['l.', 'r.'])} as n, r.d as d {self.into()}"

    # Expressions

    def number(self, events, depth=0):
        if depth > 1 or self.maybe(0.75, "yes"):
            return super().number(events, depth)
        n, event = self.number(events, depth + 1), self.pick(events)
        forms = (
            f"{self.pick(('maximum', 'minimum', 'nullIf'))}({n}, {self.number(events, depth + 1)})",
            f"default({n}, 3)",
            f"convert(math:{self.pick(('round', 'floor', 'abs'))}({event}d), 'int')",
            f"math:signum({n})",
            f"str:length(str:concat({event}k, convert({n}, 'string')))",
            f"convert(convert({n}, 'long') * 3000000000L, 'int')",
            f"convert(convert({n}, 'float') / 3, 'int')",
        )
        return self.pick(forms)

    def condition(self, events, depth=0):
        if self.maybe(0.85, "yes"):
            return super().condition(events, depth)
        event = self.pick(events)
        forms = (f"{event}k like 'p%'", f"str:contains({event}k, 'q')", f"instanceOfInteger({event}n)")
        return self.pick((*forms, f"convert({event}n, 'bool')"))

    def selection(self, events):
        rates = (
            "all every 3 events",
            "last every 2 events",
            "first every 3 events",
            "all every 2 sec",
            "last every 1 sec",
        )
        rate = self.maybe(0.15, f"output {self.pick(rates)}")
        self.batched |= bool(rate)
        return f"{self.columns(events)} {rate}"

    def columns(self, events):
        if events != [""] or self.maybe(0.6, "yes"):
            return super().selection(events)
        wholes = ("previous(n)", "sizeOfSet(unionSet(createSet(n)))", "str:length(str:groupConcat(k, '-', true))", "n")
        d = self.pick(("d", "previous(d)", "math:percentile(d, 50)", "math:percentile(n, 75)", "stdDev(d)"))
        order = self.maybe(0.5, f"order by {self.pick(('k desc, n', 'n desc', 'k, id desc'))}")
        cut = self.maybe(0.3, f"limit {self.pick((1, 2))}") + self.maybe(0.15, " offset 1")
        return f"select id, k, {self.pick(wholes)} as n, {d} as d {self.maybe(0.4, 'group by k')} {order} {cut}"
