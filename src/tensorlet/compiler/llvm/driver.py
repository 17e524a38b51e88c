"""The native interpreter of a program's table, and the workers of the thread pool.

A call that wants the pool takes a seat, and the workers are divided among the seats into teams. To share a kernel, the
caller writes one cache line, the seat's job, which its team watches. Work is claimed, never assigned: each member has a
range of the job's chunks, and when that is done it takes from the others'. So a thread that is late, asleep or
descheduled holds nobody up. Members look for work, and count what is finished, in groups of eight.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from tensorlet.base.binary import CONTIGUOUS, DATA, DTYPE, FLAGS, RANK, SHAPE, TYPE
from tensorlet.compiler.llvm.builder import Builder, Index, Int
from tensorlet.compiler.machine import MAX_THREADS, Machine

# The table is a header, rows, their arguments, and each input's dtype, rank and extents, all as 64-bit words.
BASES, POOL, THREADS, SCRATCH, SCRATCH_SIZE, PROFILE, ARENA_SIZE, INPUTS, CHECKS, BRIEF, HEADER = range(11)
TAKES_TURNS, FREES_LOCK, KEEPS_LOCK = range(3)
"""BRIEF: what a call does for other threads, from the longest calls to the briefest."""
KIND, FUNCTION, TASKS, GRAIN, WANTED, COST, ARGUMENTS, SPAN, ROW = range(9)
TARGET, FLAG_BASE, FLAG_OFFSET = FUNCTION, TASKS, GRAIN
RUN, JUMP, JUMP_UNLESS, RETURN, SKIP = range(5)
DONE, FAILED, PAUSED, NEEDS_WORKERS, NEEDS_ARENA, OTHER_INPUTS = range(6)
"""What `call` returns. A long run pauses now and then, so that Python sees signals; calling again resumes it.

A kernel does SPAN of its tasks at a time, at the given COST. There is no pause after one whose cost is 0.
"""
RESUME, FIRST_BASE = range(2)
"""An arena starts with the row and task to resume at, in one word. The bases follow: 0 and the arrays' addresses.

While a program runs that word is 0, until a routine that declines puts FAILED there. After a failure, the
first base is the number of the row that failed.
"""

# The pool, in words. What different threads write lies on different pairs of cache lines.
STARTED, ACQUIRE, RELEASE, YIELD, GET_CPU, GET_AFFINITY, SET_AFFINITY = range(1, 8)
ARRAY_TYPE, MAKE_INT, UNLOCK_PYTHON, LOCK_PYTHON = range(8, 12)
READ_CONTEXT, DROP_OBJECT, IS_CROWDED, TRUE = range(12, 16)
TAKEN = 16
"""A bit for each seat that a call has."""
CALLERS, CROWD, TURN, CORES = range(32, 36)
"""The calls under way; the cycles for which the cores count as full of them; and whether one is back in Python."""
SEAT_COUNT, GROUP, _APART = 32, 8, 16

# A seat.
JOB_NUMBER, JOB_TEAM, JOB_ROW, JOB_BASES, JOB_TABLE, JOB_BEGIN, JOB_END, JOB_GRAIN = range(8)
"""The number goes up with each job, and is 0 while one is written. The team is a `_Team` in one word."""
FINISHED, GROUPS = _APART, 2 * _APART
"""The chunks of all the seat's jobs so far."""
GROUP_FINISHED, GROUP_DRAINED = range(2)
"""A group's finished chunks of this job, and the last job of which it was seen to have none left to claim."""
CLAIMS, _CLAIMS_PER_JOB = GROUPS + MAX_THREADS // GROUP * _APART, 1 << 10
"""For each member, a job's number and how many chunks of its range were claimed. So nothing needs resetting."""
SEATS, SEAT = 48, CLAIMS + MAX_THREADS * _APART

# A worker's slot.
SLOTS, SLOT = SEATS + SEAT_COUNT * SEAT, 32
ASLEEP, LOCK, NUMBER, OWNER, THREAD, STEERED, AFFINITY = *range(6), 16
_MASK_WORDS = 16

SLICE_CYCLES = 100_000_000
_ROWS = 1 << 24
_SPINS, _SPINS_PER_YIELD = 12_000, 1_024
_SPINS_FOR_TURN = 1_000
_CROWD_CYCLES = 300_000
"""A kernel that is shorter than this for each thread gains nothing from the pool while other callers want the cores."""
_LOW = (1 << 32) - 1


class _DriverBuilder(Builder):
    """Loops here keep their state in stack cells, as speed is not at stake."""

    def __init__(self, machine: Machine) -> None:
        super().__init__()
        self.machine = machine

    def get(self, pointer: str, word: Int = 0, order: str = "") -> Index:
        place = f"i64, ptr {self.address(pointer, word, 8)}"
        return self.index(self.do(f"load atomic {place} {order}, align 8" if order else f"load {place}, align 8"))

    def get_pointer(self, pointer: str, word: Int = 0) -> str:
        return self.do(f"load ptr, ptr {self.address(pointer, word, 8)}")

    def put(self, pointer: str, word: Int, value: Int | str, order: str = "") -> None:
        kind = "ptr" if isinstance(value, str) else "i64"
        self.void(
            f"store {'atomic ' * bool(order)}{kind} {value}, ptr {self.address(pointer, word, 8)} {order}, align 8"
        )

    def change(self, operation: str, pointer: str, word: Int, value: Int) -> Index:
        return self.index(self.do(f"atomicrmw {operation} ptr {self.address(pointer, word, 8)}, i64 {value} seq_cst"))

    def cell(self, value: Int) -> str:
        cell = self.at_entry("alloca i64")
        self.put(cell, 0, value)
        return cell

    def repeat(self, proceed: Callable[[], str], body: Callable[[], None]) -> None:
        head, inside, after = self.name("head"), self.name("body"), self.name("after")
        self.void(f"br label %{head}")
        self.label(head)
        with self.nested():
            self.void(f"br i1 {proceed()}, label %{inside}, label %{after}")
            self.label(inside)
            body()
            self.void(f"br label %{head}")
        self.label(after)

    def leave(self, instruction: str) -> None:
        self.void(instruction)
        self.label(self.name("unreached"))

    def swap(self, pointer: str, word: Int, old: Int, new: Int) -> str:
        """Whether the word held `old`, and so now holds `new`."""
        result = self.do(f"cmpxchg ptr {self.address(pointer, word, 8)}, i64 {old}, i64 {new} seq_cst monotonic")
        return self.do(f"extractvalue {{ i64, i1 }} {result}, 1")

    def wrapped(self, number: Int, count: Int) -> Index:
        """`number % count` for less than twice the count, without the wait for a division."""
        return self.index(self.call("i64", "llvm.umin.i64", ("i64", number), ("i64", number - count)))

    def both(self, one: str, other: str) -> str:
        return self.op(f"and i1 {one}, {other}")

    def count_bits(self, word: Int) -> Index:
        return self.index(self.call("i64", "llvm.ctpop.i64", ("i64", word)))

    def seat(self, pool: str, bits: Int) -> str:
        """The one of the lowest bit."""
        number = self.index(self.call("i64", "llvm.cttz.i64", ("i64", bits), ("i1", "false")))
        return self.address(pool, SEATS + number * SEAT, 8)

    def spin(self, pool: str, spins: str) -> None:
        count = self.get(spins) + 1
        self.put(spins, 0, count)
        if self.machine.is_x86:
            self.call("void", "llvm.x86.sse2.pause")
        elif self.machine.isa == "neon":
            self.call("void", "llvm.aarch64.isb", ("i32", 15))
        with self.when(self.compare("eq", count % _SPINS_PER_YIELD, 0)):
            self.void(f"call void {self.get_pointer(pool, YIELD)}()")

    def set_mode(self, change: Callable[[Index], Int]) -> Index:
        """Changes the floating-point control register, and returns what it held."""
        if self.machine.is_x86:
            cell = self.cell(0)
            self.call("void", "llvm.x86.sse.stmxcsr", ("ptr", cell))
            old = self.get(cell)
            self.put(cell, 0, change(old))
            self.call("void", "llvm.x86.sse.ldmxcsr", ("ptr", cell))
        elif self.machine.isa == "neon":
            old = self.index(self.call("i64", "llvm.aarch64.get.fpcr", pure=False))
            self.call("void", "llvm.aarch64.set.fpcr", ("i64", change(old)))
        else:
            old = self.get(self.cell(0))
        return old

    def flush_denormals(self) -> Index:
        return self.set_mode(lambda mode: self.integer("or", mode, 0x8040 if self.machine.is_x86 else 1 << 24))

    def clock(self) -> Index:
        if self.machine.isa == "neon":  # where LLVM's steady counter is 0, and its cycle counter needs privileges
            return self.index(self.do('call i64 asm sideeffect "mrs $0, cntvct_el0", "=r"()'))
        return self.index(self.call("i64", "llvm.readcyclecounter", pure=False))

    def affinity(self, pool: str, function: int, slot: str, mask: str) -> str:
        """Gets or sets the processors that a worker may run on, and says whether that worked."""
        operands = f"i64 {self.get(slot, THREAD)}, i64 {8 * _MASK_WORDS}, ptr {mask}"
        return self.do(f"icmp eq i32 {self.do(f'call i32 {self.get_pointer(pool, function)}({operands})')}, 0")

    def wake(self, pool: str, slot: str) -> None:
        """Schedulers like to wake a thread on the waker's own processor, so that is barred until the worker runs."""
        with self.when(self.compare("ne", self.get(pool, SET_AFFINITY), 0)):
            cpu = self.index(self.do(f"zext i32 {self.do(f'call i32 {self.get_pointer(pool, GET_CPU)}()')} to i64"))
            known = self.affinity(pool, GET_AFFINITY, slot, self.address(slot, AFFINITY, 8))
            with self.when(self.do(f"and i1 {known}, {self.compare('ult', cpu, 64 * _MASK_WORDS)}")):
                mask = self.at_entry(f"alloca i64, i32 {_MASK_WORDS}")
                self.each(0, _MASK_WORDS, lambda word: self.put(mask, word, self.get(slot, AFFINITY + word)))
                others = -1 - self.integer("shl", 1, cpu % 64)
                self.put(mask, cpu // 64, self.integer("and", self.get(mask, cpu // 64), others))
                with self.when(self.affinity(pool, SET_AFFINITY, slot, mask)):
                    self.put(slot, STEERED, 1)
        self.void(f"call void {self.get_pointer(pool, RELEASE)}(ptr {self.get_pointer(slot, LOCK)})")

    def run_tasks(self, table: str, row: str, bases: str, begin: Int, end: Int, thread: Int) -> None:
        place = self.get(table, SCRATCH) - 8 * FIRST_BASE + thread * self.get(table, SCRATCH_SIZE)
        scratch, arguments = self.address(bases, place), self.address(table, self.get(row, ARGUMENTS), 8)
        operands = f"ptr {arguments}, ptr {bases}, i64 {begin}, i64 {end}, ptr {scratch}"
        self.void(f"call void {self.get_pointer(row, FUNCTION)}({operands})")


class _Team(NamedTuple):
    """Member 0 is the caller, and member `n` is the worker `n + before`."""

    size: Int
    before: Int
    chunks: Int

    @staticmethod
    def of(word: Index) -> _Team:
        return _Team(word % (1 << 16), word // (1 << 16) % (1 << 16), word // (1 << 32))

    def word(self) -> Int:
        return self.size + self.before * (1 << 16) + self.chunks * (1 << 32)

    def first_chunk(self, member: Int) -> Int:
        return self.chunks * member // self.size


_HELPER = "ptr %seat, i64 %job, i64 %team, i64 %me"
"""A helper may be so late that the seat has another job. So it reads the job's line only once it has a claim."""


def _drain(machine: Machine) -> str:
    """Does what is left of a group's chunks, and says whether there was any."""
    c = _DriverBuilder(machine)
    job, me, team, leader = c.index("%job"), c.index("%me"), _Team.of(c.index("%team")), c.index("%group") * GROUP
    group, worked = c.address("%seat", GROUPS + c.index("%group") * _APART, 8), c.cell(0)
    members, is_whole_team = c.smaller(team.size - leader, GROUP), c.compare("ule", team.size, GROUP)

    def report(done: Index) -> None:
        with c.when(c.op(f"xor i1 {is_whole_team}, true")):
            total = team.first_chunk(leader + members) - team.first_chunk(leader)
            with c.when(c.compare("eq", c.change("add", group, GROUP_FINISHED, done) + done, total)):
                c.put(group, GROUP_FINISHED, 0, "monotonic")
                c.change("add", "%seat", FINISHED, total)
        with c.when(is_whole_team):
            c.change("add", "%seat", FINISHED, done)

    def visit(turn: Int) -> None:
        member = leader + c.wrapped(c.smaller(me % GROUP, members - 1) + turn, members)
        first, word, start = team.first_chunk(member), CLAIMS + member * _APART, job * _CLAIMS_PER_JOB
        count, seen, done = team.first_chunk(member + 1) - first, c.cell(0), c.cell(0)

        def claimed(claim: Index) -> Int:
            return claim - c.smaller(claim, start)

        def has_work() -> str:
            c.put(seen, 0, claim := c.get("%seat", word, "monotonic"))
            return c.compare("ult", claimed(claim), count)

        def take() -> None:
            claim = c.get(seen)
            with c.when(c.swap("%seat", word, claim, start + claimed(claim) + 1)):
                table, row, bases = (c.get_pointer("%seat", word) for word in (JOB_TABLE, JOB_ROW, JOB_BASES))
                grain = c.get("%seat", JOB_GRAIN)
                begin = c.get("%seat", JOB_BEGIN) + (first + claimed(claim)) * grain
                c.run_tasks(table, row, bases, begin, c.smaller(begin + grain, c.get("%seat", JOB_END)), me)
                c.put(done, 0, c.get(done) + 1)

        c.repeat(has_work, take)
        with c.when(c.compare("ne", c.get(done), 0)):
            report(c.get(done))
            c.put(worked, 0, 1)

    c.each(0, members, visit)
    with c.when(c.op(f"xor i1 {is_whole_team}, true")):
        c.change("umax", group, GROUP_DRAINED, job)
    c.void(f"ret i64 {c.get(worked)}")
    return c.text(f"internal i64 @drain({_HELPER}, i64 %group)")


def _help(machine: Machine) -> str:
    """Goes from group to group. A worker stops at another group that has nothing for it; the caller sees to all.

    It says whether there was any work.
    """
    c = _DriverBuilder(machine)
    me, team, total = c.index("%me"), _Team.of(c.index("%team")), c.cell(0)

    def rouse(member: Int) -> None:
        slot = c.address("%pool", SLOTS + (team.before + member) * SLOT, 8)
        with (
            c.when(c.compare("ne", c.get(slot, ASLEEP, "monotonic"), 0)),
            c.when(c.compare("ne", c.change("xchg", slot, ASLEEP, 0), 0)),
        ):
            c.wake("%pool", slot)

    def visit(turn: Int) -> None:
        group = c.wrapped(me // GROUP + turn, groups)
        drained = c.get("%seat", GROUPS + group * _APART + GROUP_DRAINED, "monotonic")
        with c.when(c.compare("ult", drained, c.index("%job"))):
            worked = c.index(c.do(f"call i64 @drain({_HELPER}, i64 {group})"))
            with c.when(c.both(c.compare("eq", worked, 0), c.compare("ne", me * turn, 0))):
                c.leave(f"ret i64 {c.get(total)}")
            c.put(total, 0, c.get(total) + worked)

    c.each(2 * me + 1, c.smaller(2 * me + 3, team.size), rouse)  # each wakes two more
    groups = (team.size + GROUP - 1) // GROUP
    c.each(0, groups, visit)
    c.void(f"ret i64 {c.get(total)}")
    return c.text(f"internal i64 @help(ptr %pool, {_HELPER})")


def _spare(c: _DriverBuilder, pool: str, seated: Index) -> Int:
    """Each seated caller has a core of its own. So many workers fill the rest, and the seats get equal runs of them."""
    threads = c.get(pool, STARTED, "acquire")
    return threads - c.smaller(threads, seated)


def _worker(machine: Machine) -> str:
    """Sleeps on its lock until another thread releases it, then spins for as long as work keeps coming."""
    c = _DriverBuilder(machine)
    pool, number = c.get_pointer("%slot", OWNER), c.get("%slot", NUMBER)
    spins, watched, last_job = c.cell(0), c.cell(0), c.cell(0)
    c.put(watched, 0, c.address(pool, SEATS, 8))
    c.flush_denormals()

    def find_seat() -> None:
        taken = c.get(pool, TAKEN, "monotonic")
        seated = c.count_bits(taken)
        spare = _spare(c, pool, seated)
        with c.when(c.both(c.compare("ne", seated, 0), c.compare("ule", number, spare))):
            later = c.cell(taken)

            def pass_over(_: Int) -> None:
                c.put(later, 0, c.integer("and", c.get(later), c.get(later) - 1))

            with c.when(c.compare("ugt", seated, 1)):
                c.each(0, (number * seated - 1) // spare, pass_over)
            seat = c.seat(pool, c.get(later))
            with c.when(c.do(f"icmp ne ptr {seat}, {c.get_pointer(watched)}")):
                c.put(watched, 0, seat)
                c.put(last_job, 0, 0)

    def poll() -> None:
        find_seat()
        seat = c.get_pointer(watched)
        job = c.get(seat, JOB_NUMBER, "acquire")
        with c.when(c.compare("ugt", job, c.get(last_job))):
            word = c.get(seat, JOB_TEAM, "acquire")
            team, is_whole = _Team.of(word), c.compare("eq", c.get(seat, JOB_NUMBER, "monotonic"), job)
            me = number - team.before
            c.put(last_job, 0, job)
            with c.when(c.both(is_whole, c.compare("ult", me - 1, team.size - 1))):
                worked = c.index(c.do(f"call i64 @help(ptr {pool}, ptr {seat}, i64 {job}, i64 {word}, i64 {me})"))
                with c.when(c.compare("ne", worked, 0)):  # One that is always late sleeps, to wake on another core.
                    c.put(spins, 0, 0)
        c.spin(pool, spins)

    def turn() -> None:
        c.do(f"call i32 {c.get_pointer(pool, ACQUIRE)}(ptr {c.get_pointer('%slot', LOCK)}, i32 1)")
        with c.when(c.compare("ne", c.change("xchg", "%slot", STEERED, 0), 0)):
            c.affinity(pool, SET_AFFINITY, "%slot", c.address("%slot", AFFINITY, 8))
        c.put(spins, 0, 0)
        c.repeat(lambda: c.compare("ult", c.get(spins), _SPINS), poll)
        c.put("%slot", ASLEEP, 1, "seq_cst")

    c.repeat(lambda: "true", turn)
    c.void("ret void")
    return c.text("void @worker(ptr %slot)")


def _take_seat(c: _DriverBuilder, pool: str, mine: str) -> None:
    """Puts a seat's bit in the cell `mine`, if one is free."""
    taken = c.get(pool, TAKEN, "monotonic")
    bit = c.integer("and", taken + 1, -1 - taken)
    with c.when(c.compare("ult", bit, 1 << SEAT_COUNT)), c.when(c.swap(pool, TAKEN, taken, taken + bit)):
        c.put(mine, 0, bit)


def _share(c: _DriverBuilder, pool: str, mine: Index, row: str, bases: str, begin: Int, end: Int, shared: str) -> None:
    """If the seat has workers, makes some tasks of a row its job, helps, waits for them, and sets the cell `shared`."""
    taken, wanted = c.get(pool, TAKEN, "monotonic"), c.get(row, WANTED)
    seated, rank = c.count_bits(taken), c.count_bits(c.integer("and", taken, mine - 1))
    spare = _spare(c, pool, seated)
    before = spare * rank // seated
    size = c.smaller(wanted, 1 + spare * (rank + 1) // seated - before)
    with c.when(c.compare("ugt", size, 1)):
        seat, grain = c.seat(pool, mine), c.get(row, GRAIN) * (wanted // size)
        team = _Team(size, before, (end - begin + grain - 1) // grain)
        job, goal = c.get(seat, JOB_NUMBER, "monotonic") + 1, c.get(seat, FINISHED, "monotonic") + team.chunks
        c.put(seat, JOB_NUMBER, 0, "monotonic")
        c.put(seat, JOB_TEAM, team.word(), "release")
        for word, value in enumerate((row, bases, "%table", begin, end, grain), JOB_ROW):
            c.put(seat, word, value)
        c.put(seat, JOB_NUMBER, job, "release")
        c.do(f"call i64 @help(ptr {pool}, ptr {seat}, i64 {job}, i64 {team.word()}, i64 0)")
        spins = c.cell(0)
        c.repeat(lambda: c.compare("ne", c.get(seat, FINISHED, "acquire"), goal), lambda: c.spin(pool, spins))
        c.put(shared, 0, 1)


def _must_run_alone(c: _DriverBuilder, table: str, pool: str) -> str:
    """Whether `machine.is_crowded` is set for the calling thread."""
    value = c.cell(0)
    with c.when(c.compare("ugt", c.get(table, THREADS), 1)):
        operands = f"ptr {c.get_pointer(pool, IS_CROWDED)}, ptr null, ptr {value}"
        c.do(f"call i32 {c.get_pointer(pool, READ_CONTEXT)}({operands})")
        c.void(f"call void {c.get_pointer(pool, DROP_OBJECT)}(ptr {c.get_pointer(value)})")
    return c.compare("eq", c.get(value), c.get(pool, TRUE))


def _fill_the_cores(c: _DriverBuilder, pool: str, callers: Int) -> str:
    return c.compare("ugt", 2 * callers, c.get(pool, STARTED, "monotonic") + 1)


def _count_caller(c: _DriverBuilder, pool: str) -> Index:
    callers = c.change("add", pool, CALLERS, 1) + 1
    with c.when(_fill_the_cores(c, pool, callers)):
        c.put(pool, CROWD, _CROWD_CYCLES, "monotonic")
    return callers


def _leave_python(c: _DriverBuilder, table: str, pool: str, state: str) -> None:
    callers = _count_caller(c, pool)
    c.put(state, 0, c.do(f"call ptr {c.get_pointer(pool, UNLOCK_PYTHON)}()"))
    c.put(pool, TURN, 0, "release")
    _take_turns(c, table, pool, callers)


def _take_turns(c: _DriverBuilder, table: str, pool: str, callers: Int) -> None:
    """Callers that outnumber the cores take turns call by call, or the system would keep some waiting for long."""
    is_long = c.compare("eq", c.get(table, BRIEF), TAKES_TURNS)
    with c.when(c.op(f"and i1 {is_long}, {c.compare('ugt', callers, c.get(pool, CORES))}")):
        c.void(f"call void {c.get_pointer(pool, YIELD)}()")


def _return_to_python(c: _DriverBuilder, pool: str, state: str) -> None:
    """Sleeping on the interpreter's lock costs more than a short call. So this spins while another caller has it."""
    spins = c.cell(0)

    def must_wait() -> str:
        taken = c.cell(c.get(pool, TURN, "monotonic"))
        with c.when(c.compare("eq", c.get(taken), 0)):
            c.put(taken, 0, c.change("xchg", pool, TURN, 1))
        return c.op(f"and i1 {c.compare('ne', c.get(taken), 0)}, {c.compare('ult', c.get(spins), _SPINS_FOR_TURN)}")

    c.repeat(must_wait, lambda: c.spin(pool, spins))
    c.void(f"call void {c.get_pointer(pool, LOCK_PYTHON)}(ptr {c.get_pointer(state)})")
    c.put(pool, TURN, 1, "monotonic")
    c.change("add", pool, CALLERS, -1)


def _wants_pool(c: _DriverBuilder, pool: str, row: str) -> str:
    """A crowd is forgotten as work is done without one."""
    wanted = c.cell(0)
    with c.when(c.op(f"select i1 %alone, i1 false, i1 {c.compare('ugt', c.get(row, WANTED), 1)}")):
        crowd, cost = c.get(pool, CROWD, "monotonic"), c.get(row, COST)
        is_short = c.compare("ult", cost - 1, _CROWD_CYCLES)  # a cost of 0 is unknown
        c.put(wanted, 0, 1)
        with c.when(c.compare("sgt", crowd, 0)):
            with c.when(is_short):
                c.put(wanted, 0, 0)
            with c.when(c.op(f"xor i1 {_fill_the_cores(c, pool, c.get(pool, CALLERS, 'monotonic'))}, true")):
                c.put(pool, CROWD, crowd - cost * c.get(row, WANTED), "monotonic")
    return c.compare("ne", c.get(wanted), 0)


def _call(machine: Machine) -> str:
    """A Python function of (table, arena, *inputs, *outputs), all NumPy arrays, whose fields it reads directly."""
    c = _DriverBuilder(machine)

    def field(number: Int, offset: int) -> str:
        return c.address(c.get_pointer("%arrays", number), offset)

    def refuse_if(condition: str, status: int) -> None:
        with c.when(condition):
            c.leave(f"ret ptr {c.do(f'call ptr {c.get_pointer(pool, MAKE_INT)}(i64 {status})')}")

    table, arena = (c.get_pointer(field(number, DATA)) for number in (0, 1))
    pool, check = c.get_pointer(table, POOL), c.cell(c.get(table, CHECKS))
    refuse_if(c.compare("ne", c.index("%count"), c.get(table, BASES) + 1), OTHER_INPUTS)

    def inspect(number: Int) -> None:
        kind = c.get(field(number, TYPE))
        refuse_if(c.compare("ne", kind, c.get(pool, ARRAY_TYPE)), OTHER_INPUTS)
        wanted = c.address(table, c.get(check), 8)
        rank = c.integer("and", c.get(field(number, RANK)), _LOW)
        refuse_if(c.compare("ne", c.get(field(number, DTYPE)), c.get(wanted)), OTHER_INPUTS)
        refuse_if(c.compare("ne", rank, c.get(wanted, 1)), OTHER_INPUTS)
        refuse_if(c.compare("eq", c.integer("and", c.get(field(number, FLAGS)), CONTIGUOUS), 0), OTHER_INPUTS)
        extents = c.get_pointer(field(number, SHAPE))
        c.each(
            0,
            rank,
            lambda axis: refuse_if(c.compare("ne", c.get(extents, axis), c.get(wanted, axis + 2)), OTHER_INPUTS),
        )
        c.put(check, 0, c.get(check) + rank + 2)

    c.each(2, c.get(table, INPUTS) + 2, inspect)
    refuse_if(c.compare("ult", c.get(c.get_pointer(field(1, SHAPE))), c.get(table, ARENA_SIZE)), NEEDS_ARENA)
    refuse_if(c.compare("ult", c.get(pool, STARTED, "acquire"), c.get(table, THREADS)), NEEDS_WORKERS)
    c.each(1, c.index("%count"), lambda number: c.put(arena, FIRST_BASE + number, c.get_pointer(field(number, DATA))))
    lengthy, state, alone = c.compare("ne", c.get(table, BRIEF), KEEPS_LOCK), c.cell(0), _must_run_alone(c, table, pool)
    with c.when(lengthy):
        _leave_python(c, table, pool, state)
    status = c.do(f"call i64 @run(ptr {table}, ptr {arena}, i1 {alone})")
    with c.when(lengthy):
        _return_to_python(c, pool, state)
    c.void(f"ret ptr {c.do(f'call ptr {c.get_pointer(pool, MAKE_INT)}(i64 {status})')}")
    return c.text("ptr @call(ptr %self, ptr %arrays, i64 %count)")


def _enter(machine: Machine) -> str:
    """The same for a C caller, which has checked the inputs and put the bases in the arena, from its own address on."""
    c = _DriverBuilder(machine)
    pool, threads = c.get_pointer("%table", POOL), c.get("%table", THREADS)
    with c.when(c.compare("ult", c.get(pool, STARTED, "acquire"), threads)):
        c.leave(f"ret i64 {NEEDS_WORKERS}")
    lengthy = c.compare("ne", c.get("%table", BRIEF), KEEPS_LOCK)
    counted = c.op(f"or i1 {lengthy}, {c.compare('ugt', threads, 1)}")
    with c.when(counted):
        _take_turns(c, "%table", pool, _count_caller(c, pool))
    status = c.do("call i64 @run(ptr %table, ptr %arena, i1 false)")
    with c.when(counted):
        c.change("add", pool, CALLERS, -1)
    c.void(f"ret i64 {status}")
    return c.text("i64 @enter(ptr %table, ptr %arena)")


def _run(machine: Machine) -> str:
    """Interprets the rows, from where the arena says that the last call paused."""
    c = _DriverBuilder(machine)
    pool, bases, first = c.get_pointer("%table", POOL), c.address("%arena", FIRST_BASE, 8), c.get("%arena", RESUME)
    for word in (RESUME, FIRST_BASE):
        c.put("%arena", word, 0)
    mode, profile = c.flush_denormals(), c.get_pointer("%table", PROFILE)
    profiling = c.op(f"icmp ne ptr {profile}, null")
    place, task = c.cell(first % _ROWS), c.cell(first // _ROWS)
    spent, mine, started, jumped = (c.cell(0) for _ in range(4))

    def leave(status: Int) -> None:
        with c.when(c.compare("ne", c.get(mine), 0)):
            c.change("sub", pool, TAKEN, c.get(mine))
        c.set_mode(lambda _: mode)
        c.leave(f"ret i64 {status}")

    def pause_if_due() -> None:
        with c.when(c.compare("ugt", c.get(spent), SLICE_CYCLES)):
            c.put("%arena", RESUME, c.get(task) * _ROWS + c.get(place))
            leave(PAUSED)

    def kernel(number: Int, row: str) -> None:
        begin = c.get(task)
        end = c.smaller(begin + c.get(row, SPAN), c.get(row, TASKS))
        with c.when(profiling):
            c.put(started, 0, c.clock())
        shared = c.cell(0)
        with c.when(_wants_pool(c, pool, row)):
            with c.when(c.compare("eq", c.get(mine), 0)):
                _take_seat(c, pool, mine)
            with c.when(c.compare("ne", c.get(mine), 0)):
                _share(c, pool, c.get(mine), row, bases, begin, end, shared)
        with c.when(c.compare("eq", c.get(shared), 0)):
            c.run_tasks("%table", row, bases, begin, end, 0)
        with c.when(profiling):
            c.put(profile, 2 * number, c.get(profile, 2 * number) + c.clock() - c.get(started))
            with c.when(c.compare("eq", begin, 0)):
                c.put(profile, 2 * number + 1, c.get(profile, 2 * number + 1) + 1)
        c.put(task, 0, 0)
        with c.when(c.compare("ult", end, c.get(row, TASKS))):
            c.put(task, 0, end)
            c.put(place, 0, number)

    def step() -> None:
        number = c.get(place)
        row = c.address("%table", HEADER + number * ROW, 8)
        kind = c.get(row, KIND)
        c.put(place, 0, number + 1)
        c.put(spent, 0, c.get(spent) + c.get(row, COST))
        with c.when(c.compare("eq", kind, RUN)):
            kernel(number, row)
            with c.when(c.compare("ne", c.get("%arena", RESUME, "monotonic"), 0)):
                c.put("%arena", RESUME, 0)
                c.put("%arena", FIRST_BASE, number)
                leave(FAILED)
            with c.when(c.compare("ne", c.get(row, COST), 0)):
                pause_if_due()
        with c.when(c.compare("eq", kind, JUMP_UNLESS)):
            flag = c.address(c.get_pointer(bases, c.get(row, FLAG_BASE)), c.get(row, FLAG_OFFSET))
            with c.when(c.do(f"icmp eq i8 {c.do(f'load i8, ptr {flag}')}, 0")):
                c.put(jumped, 0, number)
                c.put(place, 0, c.get(row, TARGET))
        with c.when(c.compare("eq", kind, JUMP)):
            c.put(place, 0, c.get(row, TARGET))
            pause_if_due()
        with c.when(c.compare("eq", kind, RETURN)):
            c.put("%arena", FIRST_BASE, c.get(jumped))
            leave(c.get(row, TARGET))

    c.repeat(lambda: "true", step)
    c.void("unreachable")
    return c.text("internal i64 @run(ptr %table, ptr %arena, i1 %alone)")


_KERNEL = "void @kernel(ptr %arguments, ptr %bases, i64 %begin, i64 %end, ptr %scratch)"


def _listed(c: _DriverBuilder, number: Int) -> tuple[str, Index]:
    """The table, and a row's place in it, from one of a kernel's arguments."""
    return c.address("%arguments", 0 - c.get("%arguments", 2 * number), 8), c.get("%arguments", 2 * number + 1)


def _run_inside(c: _DriverBuilder, table: str, row: str, begin: Int, end: Int) -> None:
    """Some tasks of a row, with the bases and scratch of the kernel that runs it."""
    operands = f"ptr {c.address(table, c.get(row, ARGUMENTS), 8)}, ptr %bases, i64 {begin}, i64 {end}"
    c.void(f"call void {c.get_pointer(row, FUNCTION)}({operands}, ptr %scratch)")


def bands(machine: Machine) -> str:
    """The kernel whose task is to run some rows, alone. Its arguments say where it, and they, lie in the table."""
    c = _DriverBuilder(machine)

    def band(number: Int) -> None:
        table, first = _listed(c, number)
        place = c.cell(first)

        def step() -> None:
            row = c.address(table, c.get(place), 8)
            _run_inside(c, table, row, 0, c.get(row, TASKS))
            c.put(place, 0, c.get(place) + ROW)

        c.repeat(lambda: c.compare("eq", c.get(table, c.get(place) + KIND), RUN), step)

    c.each(c.index("%begin"), c.index("%end"), band)
    c.void("ret void")
    return c.text(_KERNEL)


def merged(machine: Machine, count: int) -> str:
    """The kernel whose tasks are those of so many rows, one row's after another's. Its arguments are as for `bands`."""
    c = _DriverBuilder(machine)
    first: Int = 0
    for number in range(count):
        table, place = _listed(c, number)
        row = c.address(table, place, 8)
        tasks = c.get(row, TASKS)
        begin, end = 0 - c.smaller(first - c.index("%begin"), 0), c.smaller(c.index("%end") - first, tasks)
        with c.when(c.compare("slt", begin, end)):
            _run_inside(c, table, row, begin, end)
        first += tasks
    c.void("ret void")
    return c.text(_KERNEL)


def generate(machine: Machine, for_python: bool = True) -> str:
    parts = [_drain, _help, _worker, _run, _enter, *[_call] * for_python]
    lines = "".join(part(machine) for part in parts).splitlines()
    declarations = dict.fromkeys(line for line in lines if line.startswith("declare"))
    return "\n".join([*declarations, *(line for line in lines if line not in declarations)])
