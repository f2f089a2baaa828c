"""Random apps and traces. Every stream has the same attributes, so any query can read any stream before it."""

ATTRIBUTES = "(id int, k string, n int, d double)"
RAW = ("A", "B", "C")


def trace(random, length=60):
    ts, records = 1_000, []
    for number in range(length):
        ts += random.choice((0, 0, 1, 100, 250, 500, 1_000, 3_000))
        data = {"id": number, "k": random.choice("pq"), "n": random.randint(-2, 6), "d": random.randint(-8, 24) / 4}
        if random.random() < 0.1:
            data[random.choice("knd")] = None
        records.append({"stream": random.choice(RAW), "ts": ts, "data": data})
    return [*records, {"ts": ts + 10_000}]


class Apps:
    def __init__(self, random):
        self.random = random
        self.pick = random.choice
        self.streams = list(RAW)
        self.batched = False  # then rows can be late, and a wait and `within` would go by different clocks

    def maybe(self, chance, text):
        return text if self.random.random() < chance else ""

    def app(self):
        definitions = [f"define stream {name} {ATTRIBUTES};" for name in RAW]
        statements = [self.partition() if self.maybe(0.3, "yes") else self.query() for _ in range(self.pick((1, 2, 3)))]
        return "\n".join(definitions + statements)

    def partition(self):
        keyed = [name for name in self.streams if name == "A" or self.maybe(0.9, "yes")]
        key = self.pick(("k", "k", "n % 2"))
        queries = [self.query("#") for _ in range(self.pick((0, 0, 1)))] + [self.query()]
        self.streams = [name for name in self.streams if not name.startswith("#")]
        return f"partition with ({', '.join(f'{key} of {name}' for name in keyed)}) begin {' '.join(queries)} end;"

    def query(self, prefix=""):
        source, events, windowed = self.pattern() if self.maybe(0.55, "yes") else self.scan()
        name = f"{prefix}S{self.random.randrange(10**9)}"
        rows = self.pick(("", "", "expired events", "all events")) if windowed else ""
        text = f"from {source} {self.selection(events)} insert {rows} into {name};"
        self.streams += [name]
        return text

    def stream(self):
        return self.pick((*self.streams, self.streams[-1], self.streams[-1]))

    # Expressions, over `events`: the prefixes by which attributes can be read

    def number(self, events, depth=0):
        if depth > 1 or self.maybe(0.6, "yes"):
            return self.pick((f"{self.pick(events)}n", f"{self.pick(events)}n", str(self.random.randint(-1, 4))))
        left, right = self.number(events, depth + 1), self.number(events, depth + 1)
        forms = (f"({left} {self.pick('+-*/%')} {right})", f"coalesce({left}, {right})", f"({left} * 2000000000)")
        return self.pick((*forms, forms[0], f"ifThenElse({self.condition(events, depth + 1)}, {left}, {right})"))

    def condition(self, events, depth=0):
        operator = self.pick(("<", "<=", ">", ">=", ">=", "==", "!="))
        if depth > 1 or self.maybe(0.7, "yes"):
            own, other = events[0], self.pick(events)
            compared = f"{own}{self.pick('nnd')} {operator} {self.number(events, depth + 1)}"
            return self.pick((compared, compared, f"{own}k == {other}k", f"{own}n > 0", f"not ({other}d is null)"))
        left, right = self.condition(events, depth + 1), self.condition(events, depth + 1)
        return self.pick((f"{left} and {right}", f"{left} and {right}", f"({left} or {right})", f"not ({left})"))

    # Sources

    def scan(self):
        size, time = self.random.randint(1, 4), self.pick(("500", "1 sec", "2500"))
        windows = (f"length({size})", f"time({time})", f"lengthBatch({size}{self.maybe(0.25, ', true')})")
        window = self.pick((*windows, f"timeBatch({time}{self.maybe(0.3, ', 300')}{self.maybe(0.25, ', true')})"))
        window = self.maybe(0.8, f"#window.{window}{self.maybe(0.15, f'[{self.condition([str()])}]')}")
        self.batched |= "Batch" in window
        return f"{self.stream()}{self.maybe(0.4, f'[{self.condition([str()])}]')}{window}", [""], bool(window)

    def pattern(self):
        events, groups = [], []
        for position in range(self.pick((1, 2, 2, 2, 3))):
            steps = [self.step(events, optional=self.maybe(0.15, "yes")) for _ in range(self.pick((0, 0, 0, 1)))]
            steps.append(self.step(events, optional=False))
            steps += [self.step(events, optional=True) for _ in self.maybe(0.1, "y")]
            groups.append(f"{self.maybe(0.15 if position else 0.85, 'every')} ({' -> '.join(steps)})")
        if not events:
            groups.append(self.capture(events, [], ""))
        return " -> ".join(groups) + self.maybe(0.7, f" within {self.pick((1, 3, 8, 20))} sec"), events, False

    def step(self, events, optional):
        if not optional and not self.batched and self.maybe(0.2, "yes"):
            return self.absence(events)
        if not optional and self.maybe(0.2, "yes"):
            earlier = list(events)
            return f" {self.pick(('and', 'or'))} ".join(self.capture(events, earlier, "") for _ in range(2))
        counts = ("<:2>", "<0:>") if optional else ("", "", "", "<2>", "<1:3>", "<2:3>", "<1:>", "<2:>")
        return self.capture(events, list(events), self.pick(counts))

    def absence(self, events):
        earlier = list(events)

        def absent(duration):
            condition = self.maybe(0.6, f"[{self.condition(['', *earlier[-6:]])}]")
            return f"not {self.stream()}{condition}{duration and f' for {duration}'}"

        timed = absent(self.pick(("500 millisec", "1 sec", "2 sec")))
        if self.maybe(0.5, "yes"):
            return timed
        if self.maybe(0.25, "yes"):
            return f"{absent('')} and {self.capture(events, earlier, '')}"
        sides = [timed, absent("1500 millisec") if self.maybe(0.3, "yes") else self.capture(events, earlier, "")]
        return f" {self.pick(('and', 'or'))} ".join(self.random.sample(sides, 2))

    def capture(self, events, earlier, count):
        name = f"e{len(events)}"
        own = [f"{name}[{index}]." for index in (0, 1, "last", "last - 1")] if count else [f"{name}."]
        events += own
        condition = self.maybe(
            0.6, f"[{self.condition(['', *earlier[-6:], *(own if self.maybe(0.2, 'yes') else ())])}]"
        )
        return f"{name}={self.stream()}{condition}{count}"

    def selection(self, events):
        def of(attribute):
            return self.pick(events) + attribute

        n, d, grouping = self.number(events), f"{of('d')} / {self.pick(('2', of('n')))}", ""
        if self.maybe(0.5 if events == [""] else 0.15, "yes"):
            whole = (f"sum({n})", "count()", f"distinctCount({of('n')})", f"min({n})", f"maxForever({n})")
            n = self.pick((*whole, f"ifThenElse({self.pick(('and', 'or'))}({of('n')} > 1), 1, 0)"))
            n, d = f"convert({n}, 'int')", f"{self.pick(('sum', 'avg', 'max', 'min'))}({of('d')})"
            grouping = self.maybe(0.5, f"group by {of('k')}{self.maybe(0.2, ', ' + of('n'))}")
        having = self.maybe(0.2, f"having n {self.pick('<>')} 2")
        order = self.maybe(0.15, f"order by n {self.pick(('asc', 'desc'))}, id {self.maybe(0.5, 'limit 2')}")
        return f"select {of('id')} as id, {of('k')} as k, {n} as n, {d} as d {grouping} {having} {order}"
