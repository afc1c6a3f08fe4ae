"""Assigns tests to pytest-xdist's workers: each once, whichever workers crash."""

import contextlib
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from typing import Any

from gpuops.errors import DeviceError
from gpuops.jobs.names import is_suite_test, kernel_group, seed_of
from gpuops.pytest_plugin.workers.recorder import Recorder

Node = Any  # pytest-xdist's WorkerController

_MAX_GROUPS_AT_ONCE = 4


class Scheduler:
    """A group of tests goes to one worker, so that its kernels compile once.

    The public methods are pytest-xdist's `Scheduling` protocol.
    """

    def __init__(
        self, workers: int, dist: str, recorder: Recorder, has_retired: Callable[[Node], bool]
    ) -> None:
        self._workers, self._dist = workers, dist
        self._recorder, self._has_retired = recorder, has_retired
        self._nodeids: Sequence[str] = ()
        self._groups: deque[list[int]] = deque()
        self._pending: dict[Node, deque[int]] = {}  # of each worker, the running test first
        self._collected: set[Node] = set()
        self._has_begun = False

    @property
    def nodes(self) -> list[Node]:
        return list(self._pending)

    @property
    def collection_is_completed(self) -> bool:
        return len(self._collected) >= self._workers

    @property
    def tests_finished(self) -> bool:
        """A worker starts its last test only once it is told to shut down."""
        all_assigned = self._has_begun and not self._groups
        return all_assigned and all(len(tests) < 2 for tests in self._pending.values())

    @property
    def has_pending(self) -> bool:
        return self._has_begun and bool(self._groups or any(self._pending.values()))

    def has_collected(self, node: Node) -> bool:
        return node in self._collected

    def add_node(self, node: Node) -> None:
        self._pending[node] = deque()

    def add_node_collection(
        self, node: Node, collection: Sequence[str], group_names: Sequence[str | None] | None = None
    ) -> None:
        self._recorder.stop_on_error()
        if not self._collected:
            self._nodeids = collection
            self._groups += self._grouped(group_names or [None] * len(collection))
        elif collection != self._nodeids:
            odd = min(set(collection) ^ set(self._nodeids), default="their order")
            self._recorder.stop(DeviceError(f"the workers' tests differ, as in {odd}"))
        self._collected.add(node)

    def schedule(self) -> None:
        if not self._has_begun:
            self._recorder.begin(self._nodeids)
            self._has_begun = True
        for most in (1, 2):  # each gets some before any gets more
            for node in self._pending:
                self._feed(node, most)

    def mark_test_complete(self, node: Node, item_index: int, duration: float = 0) -> None:
        self._pending[node].remove(item_index)
        self._feed(node)

    def mark_test_pending(self, item: str) -> None:
        self._groups.appendleft([self._nodeids.index(item)])
        self.schedule()

    def remove_pending_tests_from_node(self, node: Node, indices: Sequence[int]) -> None:
        raise NotImplementedError("this scheduler never takes tests back")

    def remove_node(self, node: Node) -> str | None:
        """Returns the test that it died in. The rest wait for the next worker that is free."""
        if not (pending := self._pending.pop(node)):
            return None
        running, *rest = pending
        if rest:
            self._groups.appendleft(rest)
        return None if self._has_retired(node) else self._nodeids[running]

    def _feed(self, node: Node, enough: int = 2) -> None:
        """A worker needs to know its next test before it starts one."""
        if node.shutting_down or node not in self._collected:
            return
        pending, tests = self._pending[node], list[int]()
        while self._groups and len(pending) + len(tests) < enough:
            share = len(self._groups) // (4 * self._workers)
            for _ in range(min(max(share, 1), _MAX_GROUPS_AT_ONCE)):
                tests += self._groups.popleft()
        if tests:
            pending += tests
            with contextlib.suppress(OSError):  # it has died, and `remove_node` comes next
                node.send_runtest_some(tests)
        if len(pending) < 2 and not self._groups:
            node.shutdown()

    def _grouped(self, marks: Sequence[str | None]) -> list[list[int]]:
        groups = defaultdict(list)
        for position, (nodeid, mark) in enumerate(zip(self._nodeids, marks, strict=True)):
            groups[self._key(nodeid, mark)].append(position)
        fair_share, parts = -(-len(marks) // self._workers), []
        for group in groups.values():
            size = fair_share if is_suite_test(self._nodeids[group[0]]) else len(group)
            parts += [group[start : start + size] for start in range(0, len(group), size)]
        return parts

    def _key(self, nodeid: str, mark: str | None) -> str:
        """Other tests are grouped as the user's `--dist` asks."""
        if is_suite_test(nodeid):
            return f"{kernel_group(nodeid)} {seed_of(nodeid)}"
        if self._dist == "loadgroup":  # older releases of pytest-xdist put the mark in the id
            return mark or nodeid.rpartition("]")[2].partition("@")[2] or nodeid
        if self._dist == "loadscope":
            return nodeid.partition("[")[0].rpartition("::")[0]
        return nodeid.partition("::")[0] if self._dist == "loadfile" else nodeid
