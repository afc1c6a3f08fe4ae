"""A job's plugin in the main process when there are workers: their GPUs, and their crashes."""

import inspect
import shutil
import tempfile
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pytest

from gpuops.errors import DeviceError
from gpuops.jobs import host
from gpuops.jobs.names import blank_result, is_suite_test
from gpuops.jobs.skips import conclude
from gpuops.pytest_plugin.stash import SETTINGS
from gpuops.pytest_plugin.workers.crashes import Worker, diagnose_crash, how_it_ended, process_of
from gpuops.pytest_plugin.workers.gpus import Gateway, GpuPool
from gpuops.pytest_plugin.workers.recorder import Recorder, Terminated
from gpuops.pytest_plugin.workers.scheduler import Node, Scheduler
from gpuops.pytest_plugin.workers.transport import attach, unpack
from gpuops.pytest_plugin.workers.watchdog import time_limit


class Controller:
    def __init__(self, config: pytest.Config, recorder: Recorder) -> None:
        self._config, self._settings, self._recorder = config, config.stash[SETTINGS], recorder
        self._gpus = GpuPool(self._settings.device or "auto")
        self._workers: dict[Node, Worker] = {}
        self._scheduler: Scheduler | None = None
        self._worker_count = 1
        self._folder = Path(tempfile.mkdtemp(prefix="gpuops-"))
        config.add_cleanup(partial(shutil.rmtree, self._folder, ignore_errors=True))

    def pytest_xdist_setupnodes(self, specs: Sequence[object]) -> None:
        self._worker_count = len(specs)

    def pytest_xdist_newgateway(self, gateway: Gateway) -> None:
        limit_threads = f"os.environ.update(blas_thread_limits({self._worker_count}))"
        gateway.remote_exec(inspect.getsource(host) + limit_threads).waitclose()
        self._gpus.assign(gateway)

    def pytest_configure_node(self, node: Node) -> None:
        worker = self._workers[node] = Worker(self._folder / str(len(self._workers)))
        channel = node.gateway.newchannel()
        channel.setcallback(partial(self._receive, worker))
        node.workerinput |= {"gpuops_channel": channel, "gpuops_crash_log": str(worker.crash_log)}
        if gpu := self._gpus.taken.get(node.gateway.id):
            node.workerinput["gpuops_gpu"] = gpu.label
            node.workerinput["gpuops_settings"]["device"] = "cuda:0"

    def _receive(self, worker: Worker, facts: dict[str, Any]) -> None:
        worker.is_retiring = facts.get("is_retiring", False)
        worker.device = next(iter(facts.get("devices", ())), worker.device)
        self._recorder.receive(facts)

    def pytest_xdist_make_scheduler(self) -> Scheduler:
        self._scheduler = Scheduler(
            len(self._workers),
            self._config.option.dist,
            self._recorder,
            has_retired=lambda node: self._workers[node].is_retiring,
        )
        return self._scheduler

    def pytest_xdist_node_collection_finished(self, node: Node) -> None:
        self._workers[node].last_seen = time.monotonic()

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_from_serializable(self, data: dict[str, Any]) -> pytest.TestReport | None:
        return unpack(data)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when != "setup" and (worker := self._workers.get(getattr(report, "node", None))):
            worker.last_seen = time.monotonic()

    def pytest_testnodedown(self, node: Node, error: object) -> None:
        """A worker that died before it ran anything would die again and again."""
        self._gpus.taken.pop(node.gateway.id, None)
        is_needed = not self._config.pluginmanager.getplugin("dsession").shuttingdown
        if error and is_needed and self._scheduler and not self._scheduler.has_collected(node):
            ending = how_it_ended(node) or str(error).strip().rpartition("\n")[2]
            self._recorder.stop(DeviceError(f"a worker died before its first test: {ending}"))

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        """pytest-xdist gives a busy worker 10 s to tear down. A command's have nothing to."""
        if self._settings.command and excinfo.type in (KeyboardInterrupt, Terminated):
            for process in filter(None, map(process_of, self._workers)):
                process.kill()

    def pytest_handlecrashitem(self, crashitem: str, report: pytest.TestReport) -> None:
        node: Node = report.node
        result = blank_result(crashitem, self._settings.seed)
        diagnose_crash(result, node, self._workers[node], time_limit(crashitem, self._settings))
        if is_suite_test(crashitem):
            conclude(result, self._settings)
        attach(report, result)
        report.when, report.duration = "call", result.seconds
        report.location = report.location[0], None, crashitem.partition("::")[2]
        report.longrepr = result.describe() if result.rerun else result.message
        if not result.is_bad:
            report.outcome, report.wasxfail = "skipped", result.reason
            return
        # pytest-xdist leaves a crash out of its count for -x.
        session = self._config.pluginmanager.getplugin("dsession")
        session.countfailures += 1
        if 0 < (session.maxfail or 0) <= session.countfailures:
            session.shouldstop = f"stopping after {session.countfailures} failures"
