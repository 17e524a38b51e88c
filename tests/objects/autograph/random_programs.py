"""Seeded programs of integers, whose control flow mixes tensors and Python values. Plain Python is their oracle."""

import random
from types import SimpleNamespace

VARIABLES = ["a", "b", "c", "box.d", "table['e']"]


class Writer:
    def __init__(self, seed, orthodox):
        """An `orthodox` program keeps to what TensorFlow's AutoGraph takes."""
        self.random, self.orthodox, self.count = random.Random(seed), orthodox, 0

    def name(self, prefix):
        self.count += 1
        return f"{prefix}{self.count}"

    def number(self, names):
        x, y, k = *self.random.choices(names, k=2), self.random.randint(1, 9)
        forms = [f"({x} + {y} + {k}) % 23", f"({x} * {k} - {y}) % 19", f"({x} + {k}) % 17", f"helper({x}, {y})"]
        forms.append(f"({x} if {x} % 2 == 0 else {y} + {k})")
        return self.random.choice(forms + ([] if self.orthodox else [str(k), f"max({x}, {y})"]))

    def test(self, names, depth=0):
        x, y, k = *self.random.choices(names, k=2), self.random.randint(2, 4)
        if depth < 1 and self.random.random() < 0.3:
            left, right = self.test(names, 1), self.test(names, 1)
            return self.random.choice([f"({left} and {right})", f"({left} or {right})", f"(not {left})"])
        return self.random.choice([f"{x} < {y}", f"{x} % {k} == 0", f"{x} % {k} == 1", f"{k} < {x} <= {y}", "flag"])

    def block(self, names, depth, jumps):
        names, lines = list(names), []
        for _ in range(self.random.randint(1, 3) + (depth == 0)):
            lines += self.statement(names, depth, jumps)
        return ["    " + line for line in lines]

    def statement(self, names, depth, jumps):
        kinds = ["assign", "assign", "local", "effect"] + ["jump"] * 2 * bool(jumps)
        kind = self.random.choice(kinds + ["if", "if", "define", "for", "while", "with", "try"] * (depth < 3))
        if kind == "local":
            line = f"{(name := self.name('t'))} = {self.number(names)}"
            names.append(name)
            return [line]
        if kind == "effect":
            return [f"total.assign((total * 3 + {self.random.choice(names)}) % 1009)"]
        if kind == "jump":
            jump = self.random.choice(jumps).replace("return", f"return {self.number(names)}, a")
            return [f"if {self.test(names)}:", *self.block(names, 3, []), f"    {jump}"]
        jumps = [jump for jump in jumps if jump != "return" or not self.orthodox]
        if kind in ("if", "define"):
            sides = [self.block(names, depth + 1, jumps) for _ in range(2)]
            test = self.test(names)
            if kind == "define":
                name = self.name("t")
                sides = [[*side, f"    {name} = {self.number(names)}"] for side in sides]
                if not self.orthodox or not jumps:
                    names.append(name)
            elif self.random.random() < 0.5:
                return [f"if {test}:", *sides[0]]
            return [f"if {test}:", *sides[0], "else:", *sides[1]]
        if kind == "with":
            return ["with nullcontext():", *self.block(names, depth + 1, jumps)]
        if kind == "try" and not self.orthodox:
            body, orelse, final = (self.block(names, depth + 2, given) for given in (jumps, jumps, []))
            return ["try:", *body, "except KeyError:", "    raise", "else:", *orelse, "finally:", *final]
        if kind in ("for", "while"):
            return self.loop(kind, names, depth, jumps)
        return [f"{self.random.choice(VARIABLES)} = {self.number(names)}"]

    def loop(self, kind, names, depth, jumps):
        i, x = self.name("i"), self.random.choice(names[:3])
        inner = ["break", "continue"] + ["return"] * ("return" in jumps)
        body = self.block([*names, i], depth + 1, inner)
        if kind == "for":
            heads = [f"range({x} % 4)", f"range({x} % 5, 0, -2)", "rows"] + ["range(2)", "[5, 7]"] * (not self.orthodox)
            lines = [f"for {i} in {self.random.choice(heads)}:", *body]
        elif self.orthodox or self.random.random() < 0.7:
            test = self.random.choice([f"{i} < {x} % 4", f"{i} < {x} % 4 and {self.test(names)}"])
            lines = [f"{i} = 0", f"while {test}:", f"    {i} += 1", *body]
        else:
            lines = [f"{i} = a % 3", "while True:", f"    {i} += 1", f"    if {i} > 3:", "        break", *body]
        if not self.orthodox and self.random.random() < 0.3:
            lines += ["else:", *self.block(names, depth + 1, jumps)]
        return lines


def source(seed, orthodox=False):
    writer = Writer(seed, orthodox)
    body = writer.block(VARIABLES, 0, ["return"])
    return "\n".join(
        [
            "from contextlib import nullcontext",
            "from types import SimpleNamespace",
            "def helper(x, y):",
            "    if x > y:",
            "        return x - y",
            "    return y",
            "def program(a, b, c, rows, total):",
            f"    flag, box, table = {seed % 2 == 0}, SimpleNamespace(d=b), {{'e': c}}",
            *body,
            f"    return {writer.random.choice(VARIABLES[:3])} + 100 * box.d, {writer.random.choice(VARIABLES)}\n",
        ]
    )


class Total:
    """What a variable is to plain Python."""

    value = 0

    def assign(self, value):
        self.value = value

    def __mul__(self, other):
        return self.value * other


def load(folder, seed, orthodox=False):
    path = folder / f"program_{seed}.py"
    path.write_text(text := source(seed, orthodox))
    exec(compile(text, str(path), "exec"), names := {"__name__": path.stem})
    return SimpleNamespace(text=text, function=names["program"])


def arguments(seed):
    chance = random.Random(seed)
    return [(*chance.choices(range(20), k=3), chance.choices(range(20), k=count)) for count in (0, 1, 3, 3, 2, 3)]


def in_python(program, seed):
    return [(*program.function(*given, total := Total()), total.value) for given in arguments(seed)]


def traced(tf, program, seed):
    total, specs = tf.Variable(0), [*[tf.TensorSpec([], tf.int32)] * 3, tf.TensorSpec([None], tf.int32)]
    function, results = tf.function(lambda *given: program.function(*given, total), specs), []
    for given in arguments(seed):
        total.assign(0)
        results.append((*map(int, function(*(tf.constant(x, tf.int32) for x in given))), int(total.numpy())))
    return results
