"""Writes a long program as one loop for each kind of operation, and a table that drives them.

A compiler takes a second or more for each thousand lines of straight code. The loops build at
once however long the program is, but every value then goes through memory.
"""

from collections.abc import Mapping, Sequence
from itertools import groupby

from realward_sim.interfaces.fusion.operations import Program, UnfusableError

MOST_REGISTERS = 4096  # they lie on a thread's stack, at up to 64 bytes each
_BODY = """
vf v[{registers}] __attribute__((aligned(64)));
for (int kind; (kind = *t++) >= 0;) {{
    int count = *t++;
    switch (kind) {{
{cases}
    }}
}}
"""
_GIVEN = {"input": "v[t[0]] = in[t[1]]", "constant": "v[t[0]] = SPLAT(k[t[1]])"}


def as_loops(
    program: Program, needed: Sequence[int], results: Sequence[int], places: Mapping[int, int]
) -> tuple[str, list[int]]:
    """Return C that computes `results`, and the table that it reads from `t`.

    `places` has the index of each input in `in`, and of each constant in `k`. The table holds
    runs: the kind of statement, how many, and then the indices that each of them needs.
    """
    register = _registers(program, needed, results, places)
    steps = []
    for number in needed:
        pattern, operands = program.values[number]
        if number in places:
            steps.append((_GIVEN[pattern], [register[number], places[number]]))
        else:
            read = (f"v[t[{place + 1}]]" for place in range(len(operands)))
            indices = [register[value] for value in (number, *operands)]
            steps.append((f"v[t[0]] = {pattern.format(*read)}", indices))
    steps += [("out[t[0]] = v[t[1]]", [place, register[n]]) for place, n in enumerate(results)]
    kinds, table = dict[tuple[str, int], int](), list[int]()
    for kind, group in groupby(steps, key=lambda step: (step[0], len(step[1]))):
        run = [indices for _, indices in group]
        table += [kinds.setdefault(kind, len(kinds)), len(run), *(i for row in run for i in row)]
    cases = "\n".join(
        f"    case {kind}: for (; count--; t += {width}) {statement}; break;"
        for (statement, width), kind in kinds.items()
    )
    return _BODY.format(registers=max(register.values()) + 1, cases=cases), [*table, -1]


def _registers(
    program: Program, needed: Sequence[int], results: Sequence[int], given: Mapping[int, int]
) -> dict[int, int]:
    """Where each value is kept. The place that was freed last is taken first: it is in cache."""
    operands = {n: () if n in given else program.values[n][1] for n in needed}
    last_reader = {value: n for n in needed for value in operands[n]} | dict.fromkeys(results, -1)
    register, free = dict[int, int](), list(reversed(range(MOST_REGISTERS)))
    for number in needed:
        free += [register[v] for v in sorted(set(operands[number])) if last_reader[v] == number]
        if not free:
            raise UnfusableError(f"it needs more than {MOST_REGISTERS:,} values at once")
        register[number] = free.pop()
    return register
