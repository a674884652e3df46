"""A traced case says where it went in the client's code, and in no other."""

import asyncio
import sys

import pytest

from drivers.driving import Case, forever, run_case, serving, stream
from drivers.test_public_runtime import node_project
from stream_harness.model.trail import Place, Step, Trail
from stream_harness.peers.drivers.process import ProcessDriver
from stream_harness.results.locations import locate, steps_in

LIBRARY = """\
import asyncio, queue, warnings
import helper

async def read_async(text):
    if text == "hang":
        await asyncio.Event().wait()
    yield decode(text)

def read_sync(text):
    if text == "hang":
        queue.Queue().get()
    yield decode(text)

def decode(text):
    helper.old()
    return int(text)

def read_old(text):
    warnings.warn("use read", DeprecationWarning, stacklevel=2)
    return [text]
"""
HELPER = "import warnings\ndef old(): warnings.warn('old', DeprecationWarning, stacklevel=2)"
DRIVER = """\
from stream_harness_driver import each, load, serve
acme = load("acme")

async def application(case):
    read = getattr(acme, "read_" + case.arguments["variant"])
    await case.item("events", "started")
    async for value in each(read(case.arguments["text"])):
        await case.item("events", value)

serve(application, [])
"""


def driver_in(folder, files, command):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return ProcessDriver(command, folder)


@pytest.fixture
def driver(tmp_path):
    files = {"acme/__init__.py": LIBRARY, "helper.py": HELPER, "driver.py": DRIVER}
    return driver_in(tmp_path, files, [sys.executable, "-S", "driver.py"])


def trail_of(case):
    return next((value for what, _, value in case.reports if what == "where"), None)


@pytest.mark.parametrize(("variant", "waits_at"), [("async", 6), ("sync", 11)])
async def test_a_raise_and_a_hang_are_placed_within_the_package(driver, variant, waits_at):
    async with driver:
        raised = await run_case(driver, variant=variant, text="x", trace=True)
        untraced = await run_case(driver, variant=variant, text="x")
        hung = await Case(driver, variant=variant, text="hang", trace=True).until("item")
        while not any(place.line == waits_at for place in (trail_of(hung) or Trail()).stack):
            hung.reports.clear()
            driver.ask_where(hung._report)
            await hung.until("where")
    assert list(map(str, trail_of(raised).stack)) == [
        "acme/__init__.py:16 in decode",
        f"acme/__init__.py:{waits_at + 1} in read_{variant}",
    ]
    assert list(map(str, trail_of(hung).stack)) == [
        f"acme/__init__.py:{waits_at} in read_{variant}"
    ]
    assert {step.function for step in trail_of(hung).ran} == {f"read_{variant}"}
    assert trail_of(untraced) is None


async def test_only_the_clients_own_warning_marks_its_api_as_deprecated(driver):
    async with driver:
        old = await run_case(driver, variant="old", text="1", trace=True)
        new = await run_case(driver, variant="sync", text="1", trace=True)
    assert (trail_of(old).deprecated, trail_of(new).deprecated) == ("use read", "")


@pytest.mark.peers
async def test_javascript_is_placed_by_its_stacks(tmp_path):
    async def handler(request):
        if request.path == "/silent":
            asked.set()
            await forever()
        return await stream(request, "data: é\n\n")

    asked = asyncio.Event()
    async with serving(handler) as url, driver_in(tmp_path, *node_project("2.3.0")) as driver:
        raised = await run_case(driver, url=url, trace=True)
        hung = Case(driver, url=f"{url}/silent", trace=True)
        await asked.wait()
        driver.ask_where(hung._report)
        await hung.until("where")
    assert [(place.file, place.line) for place in trail_of(raised).stack] == [
        ("acme-feed/index.mjs", 10)
    ]
    assert [place.line for place in trail_of(hung).stack] == [5]


def ran(*steps):
    return Trail(ran=[Step("a.py", line, "read", next_line) for line, next_line in steps])


def test_the_places_are_where_the_failing_case_left_its_twin_and_what_only_it_ran():
    failing, twin = ran((1, 2), (2, 30), (30, 31)), ran((1, 2), (2, 3))
    assert locate(failing, [twin], False, steps_in([twin])) == ["a.py:2 in read", "a.py:30 in read"]


def test_without_such_a_line_it_is_where_the_twin_went_another_way():
    failing, twin = ran((1, 20), (20, 0)), ran((1, 20), (20, 40), (40, 20), (20, 0))
    assert locate(failing, [twin], False, steps_in([twin])) == ["a.py:20 in read"]


@pytest.mark.parametrize("file", ["/home/me/sdk/a.py", "C:\\me\\a.py", "file:///home/me/a.py"])
def test_a_drivers_absolute_path_loses_its_folders(file):
    assert str(Place(file, 3)) == "a.py:3"
