"""How a loader ends: by a close, a drop, Ctrl-C at its start, or the program's exit."""

import gc
import os
import random
import signal
import subprocess
import threading
import weakref
from itertools import count, islice

import feedline
import pytest
from conftest import DIGITS, both_ways, script
from feedline import Error, Loader


def succeeds(code, *arguments):
    """The script's output, which must have no error or warning beside it."""
    ended = script(code, *arguments)
    assert (ended.returncode, ended.stderr) == (0, "")
    return ended.stdout


@pytest.mark.parametrize("wait", ["time.sleep(600)", "time.sleep(0.001)", "pass"])
def test_a_map_that_never_ends_on_a_thread_neither_holds_up_the_exit_nor_crashes_it(wait):
    code = f"""
import feedline, time
feedline._session.CLOSE_SECONDS = feedline._session.EXIT_SECONDS = 0.1
started = []
def stuck(example, _):
    while example["x"]:
        started[:] = [True]
        {wait}
    return example
rows = [{{"x": 0}}, {{"x": 1}}]
loader = feedline.Loader(rows, batch=1, steps=2, shuffle="none", map=stuck, processes=0, threads=2)
next(iter(loader))
while not started:
    time.sleep(0.01)
"""
    succeeds(code)


def test_a_thread_that_runs_a_map_is_never_taken_for_the_main_thread():
    code = """
import feedline
def imports(example, _):
    import threading
    return example
list(feedline.Loader([{"x": 0}], batch=1, steps=1, map=imports, processes=0))
import threading
assert threading.main_thread().ident == threading.get_ident()
"""
    succeeds(code)


def test_the_exit_waits_for_a_slow_sample_of_a_loader_that_was_dropped():
    code = """
        import feedline, threading, time
        started = threading.Event()
        def slow(example, _):
            if example["x"]:
                started.set()
                time.sleep(feedline._session.CLOSE_SECONDS + 1)
                print("finished")
            return example
        rows = [{"x": 0}, {"x": 1}]
        loader = feedline.Loader(rows, batch=1, steps=2, shuffle="none", map=slow, processes=0)
        next(iter(loader))
        started.wait()
        del loader
    """
    assert succeeds(code) == "finished\n"


def test_an_exit_function_gets_the_last_state_however_early_it_was_registered():
    code = """
        import atexit, sys
        atexit.register(lambda: print(loader.step, loader.state_dict() == state))
        import feedline
        loader = feedline.Loader(sys.argv[1], batch=2, log="logs")
        list(zip(range(50), loader))
        other = feedline.Loader(sys.argv[1], batch=2)
        list(zip(range(50), other))
        state = other.state_dict()
    """
    assert succeeds(code, DIGITS) == "50 True\n"
    assert feedline.audit("logs")["logged_steps"] == 50


@both_ways
def test_a_loop_on_a_daemon_thread_ends_quietly_and_repeats_nothing(processes):
    code = """
        import atexit, sys, threading
        atexit.register(lambda: thread.join() or print(seen == list(range(loader.step))))
        import feedline
        same, seen, is_going = lambda example, _: example, [], threading.Event()
        options = {"batch": 1, "shuffle": "none", "map": same, "processes": int(sys.argv[1])}
        loader = feedline.Loader([{"x": x} for x in range(10**5)], **options)
        def loop():
            for batch in loader:
                seen.extend(batch["x"])
                is_going.set()
        (thread := threading.Thread(target=loop, daemon=True)).start()
        is_going.wait()
    """
    assert succeeds(code, processes) == "True\n"


def test_a_forked_child_that_returns_writes_its_log():
    code = """
        import feedline, multiprocessing, sys
        def work():
            global loader
            loader = feedline.Loader(sys.argv[1], batch=2, log="logs")
            list(zip(range(50), loader))
        (child := multiprocessing.get_context("fork").Process(target=work)).start()
        child.join()
    """
    succeeds(code, DIGITS)
    assert feedline.audit("logs")["logged_steps"] == 50


@both_ways
def test_a_close_on_another_thread_loses_and_repeats_no_batch(processes):
    rows, seen = [{"x": x} for x in range(10_000)], []
    same = lambda example, _: example  # noqa: E731
    loader = Loader(rows, batch=1, shuffle="none", map=same, processes=processes, threads=2)
    for turn in range(30):
        batches, closer = iter(loader), threading.Timer(turn % 5 / 1000, loader.close)
        closer.start()
        try:
            while closer.is_alive():
                seen.extend(next(batches)["x"])
        except Error as error:
            assert str(error) == "the loader is closed"
        closer.join()
    seen += [batch["x"][0] for batch in islice(loader, 3)]
    assert seen == [step % len(rows) for step in range(loader.step)]


def test_a_loader_whose_map_leads_back_to_it_is_collected_with_its_workers():
    class Trainer:
        def augment(self, example, _):
            return {"worker": os.getpid()}

    trainer = Trainer()
    trainer.loader = Loader([{"x": 0}], batch=1, map=trainer.augment, processes=2)
    worker, is_alive = int(next(iter(trainer.loader))["worker"][0]), weakref.ref(trainer)
    del trainer
    gc.collect()
    assert is_alive() is None
    with pytest.raises(ProcessLookupError):
        os.kill(worker, 0)


def before_call(monkeypatch, name, number, action):
    """Does `action` before call `number` of the function `name` of `os`, as a handler might."""
    real, calls = getattr(os, name), count()

    def call(*arguments):
        if next(calls) == number:
            action()
        return real(*arguments)

    monkeypatch.setattr(os, name, call)


def interrupt():
    raise KeyboardInterrupt


def drawing():
    """A loader whose batches show whether workers made them."""
    draw = lambda example, _: {"x": random.random()}  # noqa: E731
    return Loader([{"x": 0}] * 16, batch=4, steps=4, map=draw, processes=2)


def drawn(batches):
    return [batch["x"].tolist() for batch in batches]


def test_ctrl_c_between_two_forks_changes_no_batch(monkeypatch):
    wanted, loader = drawn(drawing()), drawing()
    before_call(monkeypatch, "fork", 1, interrupt)
    with pytest.raises(KeyboardInterrupt):
        iter(loader)
    assert signal.SIGINT not in signal.pthread_sigmask(signal.SIG_BLOCK, [])
    assert drawn(loader) == wanted


def test_ctrl_c_in_a_close_changes_no_batch(monkeypatch):
    wanted, loader = drawn(drawing()), drawing()
    first = drawn(islice(loader, 1))
    before_call(monkeypatch, "kill", 1, interrupt)
    with pytest.raises(KeyboardInterrupt):
        loader.close()
    assert first + drawn(loader) == wanted


def test_a_handler_may_close_or_load_a_state_during_the_start(monkeypatch):
    wanted, earlier, closed, loaded = drawn(drawing()), drawing(), drawing(), drawing()
    next(iter(earlier))
    before_call(monkeypatch, "fork", 1, closed.close)
    assert drawn(closed) == wanted
    before_call(monkeypatch, "fork", 1, lambda: loaded.load_state_dict(earlier.state_dict()))
    assert drawn(loaded) == wanted[1:]


def test_a_program_that_a_map_starts_can_be_stopped():
    def stops_one(example, _):
        with subprocess.Popen(["sleep", "10"]) as program:
            program.terminate()
        return {"code": program.returncode}

    (batch,) = Loader([{"x": 0}], batch=1, steps=1, map=stops_one, processes=1)
    assert batch["code"].tolist() == [-signal.SIGTERM]
