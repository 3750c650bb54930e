"""Python's own data, maps and filters; and signals, forks and exits."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import feedline
import numpy
import pytest
from conftest import DIGITS, ROOT, TEXT, both_ways, script
from feedline import Error, Loader


def noisy(example, rng):
    return {"label": example["cls"], "noise": rng.random(2)}


def test_a_map_gives_the_same_on_any_ranks_threads_and_processes_and_from_any_data():
    def rows(data, **options):
        options |= {"map": noisy, "filter": lambda example: example["label"] != 3}
        loader = Loader(data, batch=8, steps=60, seed=1, **options)
        return [numpy.c_[batch["label"], batch["noise"]].tolist() for batch in loader]

    whole = rows(DIGITS, processes=0, threads=1)
    halves = [rows(DIGITS, rank=rank, ranks=2, processes=2, threads=3) for rank in range(2)]
    assert whole == [first + second for first, second in zip(*halves, strict=True)]
    assert (
        whole == rows(feedline.Dataset(DIGITS)) == rows(feedline.Dataset(DIGITS), pp='drop("png")')
    )
    flat = [tuple(row) for step in whole for row in step]
    assert len(set(flat)) == 480 and all(row[0] != 3 for row in flat)


@both_ways
def test_every_type_comes_through_a_map_unchanged(processes):
    kinds = "? u1 u2 u4 u8 i1 i2 i4 i8 f2 f4 f8 >i4".split()
    example = {kind: numpy.arange(6).reshape(3, 2).T.astype(kind) for kind in kinds}
    example |= {"text": "é", "bytes": b"\0", "one": numpy.float32(1.5), "none": None}

    def check(seen, _):
        assert (seen.pop("none"), type(seen["one"])) == (None, numpy.float32)
        return seen

    options = {"pp": 'copy("one", "two")', "map": check, "processes": processes}
    (batch,) = Loader([example], batch=1, steps=1, **options)
    for name in example.keys() - {"none"}:
        numpy.testing.assert_array_equal(batch[name][0], example[name])
    assert [batch[kind].dtype for kind in kinds] == [numpy.dtype(it.strip(">")) for it in kinds]


def test_a_map_gets_a_data_sets_items_as_they_are_and_cannot_change_them():
    def double(item, _):
        item["x"] *= 2
        return item["x"], len(item["set"])

    rows = [{"x": 1, "set": {1, 2, 3}}]
    batches = Loader(rows, batch=1, steps=3, map=double, processes=0)
    assert [(batch["0"][0], batch["1"][0]) for batch in batches] == [(2, 3)] * 3


def test_a_map_cannot_change_the_data_in_place():
    def double(item, _):
        item["x"] *= 2
        item["lists"][0].append(1)
        return item

    rows = [{"x": numpy.ones(2), "lists": [[1]]}]
    for batch in Loader(rows, batch=1, steps=3, map=double, threads=1):
        assert (batch["x"].tolist(), batch["lists"].tolist()) == ([[2, 2]], [[[1, 1]]])


def test_empty_lists_and_large_integers_keep_their_values():
    rows = [
        {"ids": [], "tags": [], "hash": [2**63 + 1, 5]},
        {"ids": [7], "tags": ["a"], "hash": [2**63, 1]},
    ]
    (batch,) = Loader(rows, batch=2, steps=1, shuffle="none")
    assert (batch["ids"][1].dtype, batch["tags"]) == (numpy.int64, ["[]", '["a"]'])
    assert batch["hash"].tolist() == [row["hash"] for row in rows]


@pytest.mark.parametrize(
    "example", [{"x": 2**64}, {"x": numpy.ma.array([1], mask=True)}, {"a/b": 1, "a": {"b": 2}}]
)
def test_a_value_that_a_batch_would_change_is_refused(example):
    with pytest.raises(Error, match="no batch can hold|two fields"):
        list(Loader([example], batch=1, steps=1))


def test_two_passes_over_one_evaluation_at_once_are_refused():
    loader = Loader(DIGITS, batch=64, eval=True)
    with pytest.raises(Error, match="another pass"):
        list(zip(loader, loader, strict=True))


class Unpicklable(Exception):
    def __init__(self, first, second):
        super().__init__(f"{first} {second}")


@both_ways
@pytest.mark.parametrize("error", [KeyError("odd one"), Unpicklable("odd", "one")])
def test_an_exception_keeps_its_traceback_and_names_the_sample(processes, error):
    def fails_on_seven(example, _):
        if example["x"] == 7:
            raise error
        return example

    rows = [{"x": x} for x in range(12)]
    options = {"batch": 2, "eval": True, "map": fails_on_seven, "processes": processes}
    with pytest.raises(Error, match="sample 7: .*odd one") as raised:
        list(loader := Loader(rows, **options))
    assert "in fails_on_seven" in "".join(traceback.format_exception(raised.value))
    assert isinstance(raised.value.__cause__, KeyError) == isinstance(error, KeyError)
    assert loader.step == 3
    with pytest.warns(feedline.LoaderWarning, match="skipped sample 7") as warned:
        assert (
            sum(batch["_mask"].sum() for batch in Loader(rows, skip_errors=True, **options)) == 11
        )
    assert warned[0].filename == __file__


def test_a_worker_that_dies_is_an_error_even_when_errors_are_skipped():
    loader = Loader(DIGITS, batch=4, steps=2, skip_errors=True, map=lambda *_: os._exit(1))
    with pytest.raises(Error, match="its process has died"):
        list(loader)


@both_ways
def test_a_signal_is_answered_during_a_wait_and_its_handler_can_take_the_state(processes):
    def handle(*_):
        states.append(loader.state_dict())
        raise KeyboardInterrupt

    def slow(example, _):
        time.sleep(0.3)
        return example

    # A batch would take minutes.
    loader, states = Loader(DIGITS, batch=2000, map=slow, processes=processes), []
    before = signal.signal(signal.SIGUSR1, handle)
    batches = iter(loader)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGUSR1)).start()
        next(batches)
    signal.signal(signal.SIGUSR1, before)
    assert states == [loader.state_dict()] and loader.step == 0


@both_ways
def test_ctrl_c_just_before_a_batch_is_ready_does_not_lose_it(processes):
    parent, may_go = os.getpid(), multiprocessing.Event()

    def interrupt(example, _):
        if example["x"] == 3 and not os.path.exists("sent"):
            may_go.wait()
            time.sleep(0.01)
            open("sent", "w").close()
            os.kill(parent, signal.SIGUSR1)
        return example

    rows, seen = [{"x": x} for x in range(6)], []
    options = {"map": interrupt, "processes": processes, "threads": 1, "prefetch": 1}
    loader = Loader(rows, batch=1, steps=6, shuffle="none", **options)
    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        for batch in loader:
            seen.extend(batch["x"])
            if len(seen) == 3:
                may_go.set()
    signal.signal(signal.SIGUSR1, before)
    assert loader.step == 3
    assert seen + [batch["x"][0] for batch in loader] == list(range(6))


@both_ways
def test_a_fork_and_an_exit_do_not_hang_and_no_signal_is_taken_over(processes):
    code = """
        import os, signal, sys, time, feedline
        handlers = lambda: [signal.getsignal(it) for it in (signal.SIGINT, signal.SIGTERM)]
        before = handlers()
        slow = lambda example, _: time.sleep(0.05) or example
        make = lambda: feedline.Loader(sys.argv[1], batch=2, map=slow, processes=int(sys.argv[2]))
        running = make()
        next(iter(running))
        if (child := os.fork()) == 0:
            try:
                next(iter(running))
            except feedline.Error as error:
                sys.exit(0 if "forked" in str(error) and next(iter(make())) else 1)
        assert os.waitpid(child, 0)[1] == 0 and next(iter(running)) and handlers() == before
    """
    ended = script(code, DIGITS, processes)
    assert ended.returncode == 0, ended.stderr


def test_a_child_runs_a_loader_whatever_its_parents_threads_were_doing():
    code = """
        import os, signal, sys, time, feedline
        for turn in range(100):
            data, batch = sys.argv[1 + turn % 2], [8, 256][turn // 2 % 2]
            running = feedline.Loader(data, batch=batch, threads=4)
            next(iter(running))
            time.sleep(turn % 3 / 1000)
            if (child := os.fork()) == 0:
                signal.alarm(20)
                os._exit(len(list(feedline.Loader(data, batch=8, threads=4, steps=5))))
            assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 5, turn
    """
    # Each child's own alarm shows a hang.
    ended = script(code, DIGITS, TEXT, timeout=300)
    assert ended.returncode == 0, ended.stderr


def test_workers_end_with_a_parent_that_is_killed():
    code = f"""
import os, feedline
def start():
    return iter(feedline.Loader({DIGITS!r}, batch=2, map=lambda example, _: example))
both = [start(), start()]
os.kill(os.getpid(), 9)"""
    # The pipe closes only once no worker has it.
    ended = subprocess.run([sys.executable, "-c", code], stdout=subprocess.PIPE, timeout=60)
    assert ended.returncode == -9


def test_remote_data_can_be_read_after_a_fork():
    body = (ROOT / "data/text/sums.jsonl").read_bytes()

    class RangeHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path != "/sums.jsonl":
                return self.send_error(404)
            first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
            part = body[first : last + 1]
            self.send_response(206)
            self.send_header("Content-Range", f"bytes {first}-{first + len(part) - 1}/{len(body)}")
            self.send_header("Content-Length", str(len(part)))
            self.end_headers()
            self.wfile.write(part)

    with ThreadingHTTPServer(("127.0.0.1", 0), RangeHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        data = feedline.Dataset(f"http://127.0.0.1:{server.server_port}/sums.jsonl")
        first = data[0]["text"]
        assert next(iter(Loader(data, batch=2, eval=True, processes=2)))["text"][0] == first
        server.shutdown()
