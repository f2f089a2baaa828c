"""Random constant predicates, and readings on and around their constants."""

STREAM = "(p string, n int, x double, f float, big long)"
_BIG = 2**53


def predicate(rng, depth=0):
    if depth < 2 and rng.random() < 0.35:
        word = rng.choice([" and ", " and ", " or "])
        return f"({word.join(predicate(rng, depth + 1) for _ in range(2))})"
    if rng.random() < 0.3:
        return f"p == 'p{rng.randrange(5)}'"
    column, constant = rng.choice(
        [("n", rng.randrange(6))] * 4
        + [("n", "2.5"), ("x", rng.randrange(6)), ("x", "0.1"), ("f", rng.randrange(6)), ("f", "0.1")]
        + [("big", f"{_BIG}.0"), ("big", f"{_BIG + 1}L")]
    )
    sides = rng.sample([column, str(constant)], 2)
    test = f" {rng.choice(['==', '>', '>=', '<', '<=', '>', '<', '!='])} ".join(sides)
    return f"not ({test})" if rng.random() < 0.05 else test


def like_predicates(rng):
    """A source of predicates that mostly share one form, as a fleet's rules do."""
    form = rng.choice(
        ["p == 'p{0}'", "p == 'p{0}' and n > {1}", "n >= {0}", "x < {0} or x > {0}.5", "n < {0} or n > 4"]
    )
    strays = rng.choice([0, 0.1, 0.5])
    return lambda: predicate(rng) if rng.random() < strays else form.format(rng.randrange(5), rng.randrange(5))


def reading(rng):
    data = {
        "p": f"p{rng.randrange(6)}",
        "n": rng.randrange(-1, 7),
        "x": rng.choice([0.1, 2.5, *map(float, range(6))]),
        "f": rng.choice([0.1, 2.5, 1.0, 3.0]),
        "big": _BIG + rng.randrange(3),
    }
    return {name: None if rng.random() < 0.08 else value for name, value in data.items()}
