"""Grammar-based generators of query and filter text, and a mutator for text and bytes.

The generators take a `Random`, which Hypothesis seeds, since a recursive strategy takes longer to draw a query than
the engine takes to run it.
"""

from random import Random

WORDS = [
    "ant",
    "ant",
    "bee",
    "bee",
    "cod",
    "elk",
    "yak",
    "the",
    "&",
    "C++",
    "covid-19",
    "熊猫",
    "1962",
    "an*",
    "x" * 300,
]
FIELDS = ["title", "text", "year", "cited", "date", "extreme", "missing", "id"]
WEIGHTS = ["1", "3", "0.25", "0", "1000000000", "999999999", *(f"0.{'0' * zeros}1" for zeros in (8, 44, 99, 322))]
WIDTHS = ["1", "2", "8", "1073741823"]
VALUES = [
    *["1962", "-0.0", "1e999", "1e-999", "nan", "true", "null", "9" * 400, "1960..1963", "ant", '""', '"\\ud800"'],
    *["2004-11-27", "0001-01-01T00:00+23:59", "9999-12-31", "9999-12", "0000-00", "9999-12-31T23:59-23:59"],
]
TOKENS = [
    *"()[]{}<>\"'“”#.,:*^~+-!\\ \n\0\ud800²٣",
    *[" AND ", " OR ", " NOT ", " TO ", "#not(", "#1(", ".(title)", ".title", "^0", "9" * 5000, "(" * 70, "1e999"],
]
_UNWEIGHTED_OPERATORS = ["combine", "sum", "and", "or", "max", "need", "allof", "anyof", "noneof"]


def generate_filter(random: Random, depth: int = 2) -> str:
    field, value, other_value = random.choice([*FIELDS, "text.a", "_"]), *random.choices(VALUES, k=2)
    operator = random.choice(["=", "!=", "<", ">="])
    match random.randrange(7 if depth else 4):
        case 0 | 1:
            return f"{field} {operator} {value}"
        case 2:
            return random.choice([f"{field} in ({value}, {other_value})", f"{field} exists"])
        case 3:
            json_value = random.choice(["NaN", "1e999", "null", "[[]]", "{}", "[1, true]", f'"{value}"', value])
            return f'{{"{field}": {{"{operator}": {json_value}}}}}'
        case 4:
            return f"not ({generate_filter(random, depth - 1)})"
    return random.choice([" and ", " or "]).join(generate_filter(random, depth - 1) for _ in range(2))


def generate_boolean_query(random: Random, depth: int = 3) -> str:
    word, other_word, field = *random.choices(WORDS, k=2), random.choice(FIELDS)
    match random.randrange(10 if depth else 4):
        case 0 | 1:
            return random.choice(["", "", f"{field}:"]) + word
        case 2:
            return f'"{word} {other_word}"' + random.choice(["", "~2", "~99999999"])
        case 3:
            low, high = random.choices([*VALUES, "*"], k=2)
            return f"{field}:" + random.choice([f">{low}", f"[{low} TO {high}]", "*", ">1962"])
        case 4:
            query = generate_boolean_query(random, depth - 1)
            weight = random.choice(WEIGHTS)
            for _ in range(random.choice([1, 1, 2, 5, 12])):
                query = f"({query})^{weight}"
            return query
        case 5:
            return f"{field}:({generate_boolean_query(random, depth - 1)})"
    signs = random.choices(["", "", "", "+", "-", "NOT "], k=random.randint(1, 3))
    clauses = [f"{sign}({generate_boolean_query(random, depth - 1)})" for sign in signs]
    return random.choice([" ", " AND ", " OR "]).join(clauses)


def generate_match(random: Random, depth: int = 2) -> str:
    field = random.choice(FIELDS)
    if not depth or random.random() < 0.5:
        others = [f"#any:{field}", f"#less({field} 1963)", '"ant"', '""', "#datebefore(27-NOV-2004)"]
        return random.choice(WORDS * 2 + others)
    operands = [generate_match(random, depth - 1) for _ in range(random.randint(1, 3))]
    match random.randrange(4):
        case 0:
            return f"#{random.choice(['od', 'uw'])}{random.choice([*WIDTHS, ''])}({' '.join(operands)})"
        case 1:
            return f"#syn({' '.join(operands)})"
        case 2:
            return f"#wsyn({' '.join(f'{random.choice(WEIGHTS)} {operand}' for operand in operands)})"
    return f"{operands[0]}.{field}"


def generate_prior(random: Random) -> str:
    return random.choice(
        [
            f"#prior({random.choice(['cited', 'extreme'])})",
            f"#popularity({random.choice(['cited', 'extreme'])} {random.choice(['0', '1', '100'])})",
            f"#recency({random.choice(['year', 'date', 'extreme'])} {random.choice(['0.000001', '365'])})",
        ]
    )


def generate_indri_query(random: Random, depth: int = 3) -> str:
    if not depth or random.random() < 0.2:
        match = generate_match(random)
        return random.choice([*[match] * 7, f"{match}.(title)", generate_prior(random), '#text("the ant yak")'])
    first, second, third = (generate_indri_query(random, depth - 1) for _ in range(3))
    operands = [first, second, third][: random.randint(1, 3)]
    scope = random.choice([*[""] * 9, "[title]", "[passage3:2]", "[passage1:1]"])
    match random.randrange(9):
        case 0 | 1 | 2:
            return f"#{random.choice(_UNWEIGHTED_OPERATORS)}{scope}({' '.join(operands)})"
        case 3 | 4:
            operator = random.choice(["weight", "weight", "wsum", "wneed"])
            weights = WEIGHTS + ["-1", "-1000000000"] * (operator == "weight")
            return f"#{operator}{scope}({' '.join(f'{random.choice(weights)} {operand}' for operand in operands)})"
        case 5:
            return f"#{random.choice(['filreq', 'filrej'])}({first} {second})"
        case 6:
            return f"#{random.choice(['not', 'independent'])}({first})"
        case 7:
            return f"#given({generate_prior(random)} {first})"
    return f"#link[{' '.join(random.choices(['0', '0.3', '1'], k=4))}]({first} {second})"


def generate_plain_query(random: Random) -> str:
    return " ".join(random.choices(WORDS + TOKENS, k=random.randrange(8)))


def mutate[Content: (str, bytes)](random: Random, content: Content, tokens: list[Content]) -> Content:
    """Return `content` with up to three ranges deleted, repeated or replaced by one of `tokens`."""
    for _ in range(random.randint(1, 3)):
        start = random.randint(0, len(content))
        end = start + random.choice([0, 1, 1, 2, 8, 64])
        replacement = random.choice([content[:0], content[start:end] * 2, *random.choices(tokens, k=3)])
        content = content[:start] + replacement + content[end:]
    return content
