"""Random apps that join streams with one another and with a table."""

from tests.engine.generating import ATTRIBUTES, RAW, Apps

SIDES = ["l.", "r."]


class JoinApps(Apps):
    def app(self):
        key = self.pick(("", "", "@primaryKey('k')", "@primaryKey('k', 'n')", "@index('n')"))
        definitions = [*(f"define stream {name} {ATTRIBUTES};" for name in RAW), f"{key} define table T {ATTRIBUTES};"]
        chained = [self.query() for _ in range(self.pick((0, 1)))]
        statements = [f"from {self.pick(RAW)} insert into T;", self.write(), self.write(), self.join(), self.join()]
        statements += [self.write_back() for _ in range(self.pick((0, 1)))]
        return "\n".join(definitions + chained + self.random.sample(statements, len(statements)))

    def write(self):
        on = self.pick(("T.k == k", "T.n == n", "T.n == n and k == T.k", "T.n < n", "T.k == k and T.d > d", "T.d == n"))
        assignments = self.pick(("", "set T.n = n", "set T.n = T.n + 1, T.k = k"))
        action = self.pick(("delete T", f"update T {assignments}", f"update or insert into T {assignments}"))
        return f"from {self.pick(RAW)} select id, k, n, d {action} on {on};"

    def write_back(self):
        """A join that changes the table that it is reading, directly or through a stream."""
        on = self.pick(("l.k == r.k", "l.n > r.n"))
        read = f"from {self.pick(RAW)} as l join T as r on {on} select l.id as id, r.k as k, r.n as n, l.d as d"
        action = self.pick(("delete T on T.n == n", "update T set T.n = n + 1 on T.k == k"))
        return f"{read} {self.maybe(0.5, 'insert into Found; from Found select *')} {action};"

    def window(self):
        size, time = self.random.randint(1, 4), self.pick(("500", "1 sec", "2500"))
        usual = (f"length({size})", f"time({time})", f"lengthBatch({size})", f"timeBatch({time})")
        window = self.pick((*usual, *usual, f"delay({time})", f"sort({size}, id, 'desc')", f"frequent({size}, n)"))
        return f"#window.{window}{self.maybe(0.15, '[n > 0]')}"

    def join(self):
        windows = self.maybe(0.8, self.window()), self.maybe(0.8, self.window())
        left, right = (self.stream() + self.maybe(0.3, f"[{self.condition([''])}]") + each for each in windows)
        right = self.maybe(0.3, "T") or right
        kind = self.pick(
            ("join", "join", "unidirectional join", "left outer join", "right outer join", "full outer join")
        )
        select = self.pick((self.aggregating_selection, self.plain_selection))()
        equal = self.pick(("l.k == r.k", "r.n == l.n", "l.n == r.d", "l.k == r.k and l.n + 1 == r.n", "l.n > r.n"))
        on = self.maybe(0.9, f"on {equal}{self.maybe(0.4, f' and ({self.condition(SIDES)})')}")
        rows = self.pick(("", "", "expired events", "all events")) if all(windows) else ""
        name = f"S{self.random.randrange(10**9)}"
        query = f"from {left} as l {kind} {right} as r {on} {select} insert {rows} into {name};"
        if self.maybe(0.2, "yes"):
            return f"partition with (k of A, k of B, k of C) begin {query} end;"
        return query

    def plain_selection(self):
        return f"select l.id as id, r.id as other, {self.number(SIDES)} as n {self.maybe(0.2, 'order by n limit 2')}"

    def aggregating_selection(self):
        total = self.pick(("count()", "sum(l.n)", "min(r.n)", "max(l.d)", "distinctCount(r.n)", "avg(r.d)"))
        return f"select l.id as id, r.id as other, {total} as total {self.maybe(0.5, 'group by l.k')}"
