"""A function's control-flow graph, with a node for each statement and one for its end."""

from collections.abc import Iterator, Sequence

from gpuops.emulator.ptx.syntax import Instruction, Label


def control_edges(body: Sequence[Label | Instruction]) -> Iterator[tuple[int, int]]:
    labels = {label: position for position, label in enumerate(body) if isinstance(label, Label)}
    for position, statement in enumerate(body):
        if isinstance(statement, Label):
            yield position, position + 1
            continue
        if statement.guard or statement.opcode not in ("bra", "brx", "ret", "exit"):
            yield position, position + 1
        if statement.opcode in ("bra", "brx"):
            names = statement.operands[-1:]
            if statement.opcode == "brx":
                names = statement.scope.find_label(names[0]).jump_tables[names[0]]
            for name in names:
                yield position, labels[Label(name, statement.scope.find_label(name))]
