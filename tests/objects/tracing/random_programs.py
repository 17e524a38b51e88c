"""Seeded programs that mix variables, nested functions, branches, loops, arrays and tapes.

A program is a closure over a `Run`, so the same one serves each library. All its values have one shape and stay near 1,
and only integers choose branches, so that rounding cannot change its course.
"""

import random
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

CALLS = 6
VARIABLES = 3


@dataclass
class Run:
    tf: Any
    function: Any
    """Decorates the nested functions."""
    values: list
    variables: list
    turn: Any
    """An integer tensor."""

    def having(self, *values, **changes):
        return replace(self, values=[*self.values, *values], **changes)

    def value(self, number):
        return self.values[-1 - number % len(self.values)]


class Program:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.seed = seed
        self.shape = self.random.choice([(3, 4), (5, 17), (66, 64)])  # the last is updated in place
        self.open_rows = self.random.random() < 0.4
        self.held, self.assigned = [self.random.randrange(VARIABLES) for _ in range(2)]
        self.text = []
        self.body = self.block(0, self.random.randint(3, 6))

    def pick(self):
        return self.random.choice([0, 0, 0, 1, 1, 2, 3, 5])

    def block(self, depth, length=None):
        """Gives a function from a run to two values."""
        simple = [self.arithmetic] * 3 + [self.read] * 2 + [self.update] * 3 + [self.custom]
        nesting = [self.call, self.branch, self.loop, self.tape, self.tape, self.mapped]
        steps = []
        for _ in range(length or self.random.randint(1, 3)):
            kind = self.random.choice(nesting if self.random.random() < (0.55, 0.4, 0.2, 0)[depth] else simple)
            self.text.append("  " * depth + kind.__name__)
            steps.append(kind(depth + 1))
        second = self.pick()

        def run(r):
            for step in steps:
                r = r.having(*step(r))
            return [r.value(0), r.value(second)]

        return run

    def choose(self, **options):
        name = self.random.choice(list(options))
        self.text[-1] += f" {name}"
        return options[name]

    def arithmetic(self, depth):
        a, b, (rows, columns) = self.pick(), self.pick(), self.shape
        op = self.choose(
            product=lambda tf, x, y: tf.tanh(x * y + x),
            mean=lambda tf, x, y: (x + y) * 0.5,
            sine=lambda tf, x, y: tf.sin(x) - 0.3 * y,
            flip=lambda tf, x, y: x[::-1],
            centre=lambda tf, x, y: x - tf.reduce_mean(y, 0, keepdims=True),
            matmul=lambda tf, x, y: tf.tanh(x @ (tf.matmul(y, x, transpose_a=True) / (rows * columns))),
            rotate=lambda tf, x, y: tf.concat([x[1:], y[:1]], 0),
            scramble=lambda tf, x, y: tf.reshape(tf.transpose(x), tf.shape(y)),
            same=lambda tf, x, y: tf.identity(x),
            stop=lambda tf, x, y: tf.stop_gradient(x) * tf.cos(y),
        )
        return lambda r: [op(r.tf, r.value(a), r.value(b))]

    def read(self, depth):
        n, a = self.random.randrange(VARIABLES), self.pick()
        rows = self.random.choices(range(self.shape[0]), k=self.shape[0])
        op = self.choose(
            snapshot=lambda tf, v, x: v.read_value(),
            times=lambda tf, v, x: tf.sin(v * x + v),
            gather=lambda tf, v, x: tf.gather(v, rows) * tf.cos(x),
            row=lambda tf, v, x: v[1] * tf.cos(x),
        )
        return lambda r: [op(r.tf, r.variables[n], r.value(a))]

    def update(self, depth):
        n, other, a = self.random.randrange(VARIABLES), self.random.randrange(VARIABLES), self.pick()
        op = self.choose(
            assign=lambda tf, v, w, x: v.assign(x),
            copy=lambda tf, v, w, x: v.assign(w),
            flip=lambda tf, v, w, x: v.assign(v[::-1]),
            blend=lambda tf, v, w, x: v.assign(0.5 * v + 0.3 * w + 0.2 * x),
            add=lambda tf, v, w, x: v.assign_add(0.1 * tf.sin(x)),
            sub=lambda tf, v, w, x: v.assign_sub(0.1 * tf.tanh(w)),
            scatter_add=lambda tf, v, w, x: v.scatter_add(
                tf.IndexedSlices(0.1 * tf.sin(x[:3]), tf.constant([2, 0, 2]))
            ),
            scatter=lambda tf, v, w, x: v.scatter_update(tf.IndexedSlices(w[:2], tf.constant([1, 0]))),
            scatter_nd=lambda tf, v, w, x: v.scatter_nd_update([[0, 1], [2, 2]], x[0, :2]),
            row=lambda tf, v, w, x: v[1].assign(x[0]),
        )

        def run(r):
            op(r.tf, r.variables[n], r.variables[other], r.value(a))
            return []

        return run

    def custom(self, depth):
        a, b = self.pick(), self.pick()

        def run(r):
            tf = r.tf

            @tf.custom_gradient
            def odd(x, y):
                z = tf.sin(x + y)
                return z, lambda g: (g * z, 0.5 * g * tf.cos(x))

            return [odd(r.value(a), r.value(b))]

        return run

    def call(self, depth):
        order = self.random.choices(range(VARIABLES), k=VARIABLES) if self.random.random() < 0.5 else None
        self.text[-1] += f" {order}"
        body, a, twice = self.block(depth), self.pick(), self.random.random() < 0.3

        def run(r):
            inner = r.function(lambda x, *passed: body(r.having(x, variables=list(passed or r.variables))))
            passed = [r.variables[n] for n in order or ()]
            results = inner(r.value(a), *passed)
            return inner(results[0], *passed) if twice else results

        return run

    def branch(self, depth):
        bodies, shift = [self.block(depth) for _ in range(self.random.choice([2, 2, 3]))], self.random.randrange(3)

        def run(r):
            branches, which = [lambda body=body: body(r) for body in bodies], (r.turn + shift) % len(bodies)
            return r.tf.cond(which > 0, *branches) if len(bodies) == 2 else r.tf.switch_case(which, branches)

        return run

    def loop(self, depth):
        count = self.choose(two=lambda r: 2, some=lambda r: r.turn % 3 + 1, any=lambda r: r.turn % 3)
        array = self.choose(plain=None, fixed=False, growing=True)
        stride = self.choose(ones=1, also_ones=1, twos=2)
        body, a, b = self.block(depth), self.pick(), self.pick()

        def run(r):
            tf, first, limit = r.tf, r.value(a), count(r) * stride

            def step(i, x, y, *found):
                x, y = (tf.ensure_shape(z, self.shape) for z in body(r.having(y, x, turn=r.turn + i)))
                return [i + stride, x, y, *(items.write(i // stride + 1, x) for items in found)]

            start = [tf.constant(0), *(tf.ensure_shape(z, self.shape) for z in (first, r.value(b)))]
            if array is not None:
                items = tf.TensorArray(tf.float32, 1 if array else count(r) + 1, array, clear_after_read=False)
                start.append(items.write(0, start[1]))
            _, x, y, *found = tf.while_loop(lambda i, *_: i < limit, step, start)
            return [y, x, *(tf.reduce_mean(items.stack(), 0) * tf.cos(items.read(count(r))) for items in found)]

        return run

    def mapped(self, depth):
        scans, a, b = self.choose(scan=True, map=False), self.pick(), self.pick()
        body = self.block(depth)

        def run(r):
            tf = r.tf
            items = tf.ensure_shape(tf.stack([r.value(a), r.value(b)]), (2, *self.shape))

            def step(*given):
                return tf.ensure_shape(body(r.having(*given))[0], self.shape)

            return tf.unstack(tf.scan(step, items, items[1]) if scans else tf.map_fn(step, items), 2)

        return run

    def tape(self, depth):
        n, a, persistent = self.random.randrange(VARIABLES), self.pick(), self.choose(once=False, persistent=True)
        body = self.block(depth)

        def run(r):
            tf, x = r.tf, r.value(a) * 0.9
            with tf.GradientTape(persistent) as tape:
                tape.watch(x)
                y, z = body(r.having(x))
                loss = tf.reduce_sum(tf.sin(y) + y * z * 0.5)
            sources = [x, r.variables[n]]
            found = [tape.gradient(loss, s) for s in sources] if persistent else tape.gradient(loss, sources)
            return [y, *(tf.zeros_like(x) if g is None else tf.tanh(0.3 * tf.convert_to_tensor(g)) for g in found)]

        return run

    def numbers(self, number):
        return np.random.default_rng([self.seed, number]).uniform(-1, 1, self.shape).astype(np.float32)

    def module(self, tf, traced):
        """An object with `weights`, and `step(x, turn)`."""
        module = tf.Module()
        module.weights = weights = [tf.Variable(self.numbers(n)) for n in range(VARIABLES)]
        function = (lambda f, **options: tf.function(f, autograph=False, **options)) if traced else lambda f, **_: f
        specs = [tf.TensorSpec([None, self.shape[1]] if self.open_rows else self.shape), tf.TensorSpec([], tf.int32)]
        module.step = function(
            lambda x, turn: self.body(Run(tf, function, [x], list(weights), turn)), input_signature=specs
        )
        return module

    def observe(self, tf, module):
        """Calls it several times. Everything is held to the end, so that a later update could spoil it."""
        seen, x = [], tf.constant(self.numbers(9))
        for turn in range(CALLS):
            if turn == 3:
                seen.append(module.weights[self.held].read_value())
                module.weights[self.assigned].assign(x)
            if turn == 4 and self.seed % 2:
                with tf.GradientTape() as tape:
                    tape.watch(x)
                    results = module.step(x, tf.constant(turn))
                    loss = tf.reduce_sum(tf.sin(results[0]) + results[1])
                found = tape.gradient(loss, [x, *module.weights])
                seen += [tf.zeros(self.shape) if g is None else tf.convert_to_tensor(g) for g in found]
            else:
                results = module.step(x, tf.constant(turn))
            seen += results
            x = tf.sin(results[0]) * 0.5 + self.numbers(10 + turn) * 0.5
        return [value.numpy() for value in (*seen, *module.weights)]
