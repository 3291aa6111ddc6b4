"""The designer, in headless Chromium and over HTTP, against a server of the test's own."""

import http.client
import json
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest

import worldwright as ww
from worldwright.cli import main
from worldwright.designer._drafts import draft_from, file_of, first_draft
from worldwright.designer._playing import Trained
from worldwright.designer.server import LARGEST_REQUEST, Designer
from worldwright.envs.soft import EvoWorld

REFERENCE = Path(__file__).parents[2].parent / "shared" / "reference" / "evogym" / "worlds"
OFFLINE = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
OFFLINE += ["--disable-component-update", "--disable-sync"]
RING = {"body": [[3, 1], [2, 4]], "connections": [[0, 0, 1], [1, 2, 3]]}  # the bottom two are not joined


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Designer(tmp_path_factory.mktemp("worlds") / "my world.json", port=0) as designer:
        threading.Thread(target=designer.serve_forever, args=[0.02]).start()
        yield designer
        designer.shutdown()


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=OFFLINE)


@pytest.fixture
def page(browser, server):
    server.file.unlink(missing_ok=True)
    with browser.new_context(viewport={"width": 1200, "height": 720}, has_touch=True) as context:
        page, faults = context.new_page(), []
        page.set_default_timeout(300_000)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: request.url.startswith((server.url, "blob:")) or faults.append(request.url))
        page.goto(server.url)
        page.wait_for_selector("#select-1")
        yield page
    assert not faults


def pixel(page, x, y):
    script = """([x, y]) => { const box = view.canvas.getBoundingClientRect();
        return [box.left + (x + 0.5 - view.left) * view.scale, box.bottom - (y + 0.5 - view.bottom) * view.scale] }"""
    return page.evaluate(script, [x, y])


def drag(page, *cells, button="left"):
    page.mouse.move(*pixel(page, *cells[0]))
    page.mouse.down(button=button)
    for cell in cells[1:]:
        page.mouse.move(*pixel(page, *cell))
    page.mouse.up(button=button)


def exported(page):
    with page.expect_download() as download:
        page.click("#export")
    assert download.value.suggested_filename == "evogym-world.json"
    return Path(download.value.path())


def meaning(world):
    things = {n: (o.x, o.y, o.structure.tolist(), o.get_connections().tolist()) for n, o in world.objects.items()}
    return world.grid_width, world.grid_height, things


def shown(page, name):
    return meaning(EvoWorld.from_json(exported(page)))[2].get(name)


def bring(page, content, says):
    page.set_input_files("#picker", {"name": "x.json", "mimeType": "application/json", "buffer": content})
    page.wait_for_selector(f"#message:has-text('{says}')")


def test_drawing_history_and_the_draft(page, server):
    page.click("#add")
    assert page.is_disabled("#export")
    assert "is empty" in page.inner_text("#problems")
    page.fill("#name", name := "<img src=x> é")
    page.press("#name", "Enter")
    assert (page.inner_text("#select-2"), page.locator("img").count()) == (name, 0)
    page.click("text=Rectangle")
    page.keyboard.press("2")
    drag(page, (10, 0), (12, 2))  # the ground keeps its own cells
    page.keyboard.press("b")
    page.keyboard.press("6")
    drag(page, (10, 3), (11, 3))
    page.touchscreen.tap(*pixel(page, 12, 1))
    drag(page, (12, 2), button="right")
    assert shown(page, name)[:3] == (10, 1, [[6, 6, 0], [2, 2, 0], [2, 2, 6]])

    drag(page, (20, 5))
    assert ("in pieces" in page.inner_text("#problems"), page.is_disabled("#run")) == (True, True)
    for key in ("Control+z", "Control+z", "Control+z", "Control+Shift+z"):
        page.keyboard.press(key)
    page.mouse.move(*pixel(page, 12, 2))
    for key in ("1", "ArrowUp", " ", "Shift+ArrowRight"):
        page.keyboard.press(key)
    drawn = (11, 1, [[6, 6, 1], [2, 2, 2], [2, 2, 6]])
    assert shown(page, name)[:3] == drawn

    page.click("#lock-2")
    drag(page, (14, 1))
    page.click("#hide-2")
    page.click("text=Target")
    drag(page, (30, 1))
    page.reload()
    page.click("#save")
    page.wait_for_selector("#message:has-text('Saved')")
    assert meaning(EvoWorld.from_json(server.file))[2][name][:3] == drawn
    assert json.loads(server.file.read_text())["metadata"] == {"target": {"x": 30, "y": 1}}
    assert list(server.file.parent.iterdir()) == [server.file]
    levels = """async () => { const history = new (await import("./draft.js")).History(0);
        for (let i = 1; i <= 100; i++) history.commit(i);
        for (let i = 1; i <= 100; i++) history.undo();
        return history.now }"""
    assert page.evaluate(levels) == 20


def test_imported_connections_survive_transforms_and_a_failure_changes_nothing(page):
    bring(page, json.dumps(RING).encode("utf-16"), "Imported")
    bring(page, b'{"grid_width": 3}', "A world needs the keys")
    page.click("#rotate")
    assert shown(page, "robot") == (1, 1, [[2, 4], [3, 1]], [[0, 1, 2], [1, 3, 3]])
    page.click("#mirror")
    page.click("text=Select, move")
    drag(page, (1, 1), (6, 0))
    assert "overlaps" in page.inner_text("#problems")
    drag(page, (6, 1), (6, 4))
    page.click("#duplicate")
    assert shown(page, "robot 2") == (9, 3, [[4, 2], [1, 3]], [[0, 0, 2], [1, 2, 3]])
    page.fill("#name", "ground")
    page.press("#name", "Enter")
    assert page.input_value("#name") == "robot 2"
    page.click("text=Soft")
    drag(page, (9, 3))
    assert len(shown(page, "robot 2")[3][0]) == 4
    page.click("#delete")
    assert page.locator("#objects li").count() == 2


def test_run_plays_the_real_engine(page, server):
    def run():
        with page.expect_response("**/api/run") as response:
            page.click("#run")
        return response.value.json()

    episode = run()
    page.wait_for_selector("#message:has-text('in 500 steps')")
    picture = page.locator("#grid").screenshot()
    page.wait_for_timeout(300)
    assert page.locator("#grid").screenshot() != picture
    page.click("text=Stop")
    points = np.unique(episode["corners"])
    travelled = np.diff(np.array(episode["frames"])[[0, -1]][:, 2 * points].mean(axis=1))[0] / 1000
    assert episode["reward"] == pytest.approx(travelled, abs=1e-3)
    assert episode["reward"] > 0.5
    page.select_option("#task", "Carrier-v0")
    assert "package" in run()["error"]


def test_an_export_trains_and_its_policy_is_played(server, tmp_path):
    (world := tmp_path / "world.json").write_text(file_of(first_draft([[3, 4]]))[0])
    tiny = ["--steps", "8", "--num-envs", "1", "--rollout-steps", "8", "--epochs", "1", "--minibatches", "1"]
    arguments = ["--env-args", json.dumps({"terrain": str(world)}), "--eval-episodes", "0", "--no-check", "--quiet"]
    assert main(["train", "Walker-v0", "--agent", "ppo", "--out", str(tmp_path / "run"), *arguments, *tiny]) == 0
    with Designer(world, tmp_path / "run", port=0) as designer:
        assert isinstance(designer.trained, Trained)
        request = {"draft": designer.opening()["draft"], "task": "Walker-v0", "period": 9, "lag": 0, "policy": True}
        assert designer.answer("/api/run", json.dumps(request).encode())["steps"] == 500
        with pytest.raises(ww.WorldwrightError, match="does not fit this robot"):
            designer.answer("/api/run", json.dumps(request | {"draft": first_draft()}).encode())


def test_every_reference_world_keeps_its_meaning(tmp_path):
    if not REFERENCE.exists():
        pytest.skip("the reference worlds are not here")
    files = list(REFERENCE.glob("*.json"))
    assert len(files) == 33
    for file in files:
        text, remark = file_of(json.loads(json.dumps(draft_from(file.read_bytes(), file.name))))
        (tmp_path / "again.json").write_text(text)
        before, after = EvoWorld.from_json(file), EvoWorld.from_json(tmp_path / "again.json")
        assert (meaning(after), list(after.objects), remark) == (meaning(before), list(before.objects), "")


def test_objects_are_exported_in_an_order_that_evolution_gym_takes():
    def export(**objects):
        listed = [{"name": name, "cells": [[*c, 1] for c in cells], "cuts": []} for name, cells in objects.items()]
        text, remark = file_of({"width": 5, "height": 5, "objects": listed})
        return list(json.loads(text)["objects"]), remark

    corner = [(0, 0), (1, 0), (0, 1)]
    assert export(ball=[(1, 1)], bowl=corner) == (["bowl", "ball"], "")
    assert "will refuse" in export(one=corner, other=[(1, 1), (2, 1), (2, 0)])[1]


def test_only_its_own_page_is_answered(server):
    def status(path="/api/save", body=None, **headers):
        connection = http.client.HTTPConnection("127.0.0.1", server.server_port)
        headers = {"Content-Type": "application/json"} | {name.replace("_", "-"): x for name, x in headers.items()}
        connection.request("GET" if body is None else "POST", path, body, headers)
        with connection.getresponse() as response:
            return response.status

    server.file.unlink(missing_ok=True)
    request = json.dumps({"draft": first_draft(), "file": "other.json"})
    assert server.server_address[0] == "127.0.0.1"
    assert status(body=request, Origin="http://elsewhere.invalid") == status("/", Host="elsewhere.invalid") == 403
    assert status(body=request, Content_Type="text/plain") == 415
    assert status(body="", Content_Length=str(LARGEST_REQUEST + 1)) == 413
    assert status("/../_server.py") == 404
    for faulty in ("[", "[]", '{"draft": 1}', request.replace('"width": 40', '"width": 4')):
        assert status(body=faulty) == 400
    assert not list(server.file.parent.iterdir())
    assert status(body=request, Origin=server.url.rstrip("/")) == 200
    assert list(server.file.parent.iterdir()) == [server.file]


def test_a_faulty_file_is_refused_and_left_alone(tmp_path, capsys):
    (file := tmp_path / "world.json").write_text("{")
    assert main(["design", str(file), "--no-browser"]) == main(["design", str(tmp_path / "notes.txt")]) == 2
    assert ("world.json is not valid JSON" in capsys.readouterr().err, file.read_text()) == (True, "{")
