"""The designer, in headless Chromium and over HTTP, against a server of the test's own."""

import contextlib
import http.client
import json
import shlex
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest
from evogym_reference import RECORDED

from worldwright.cli import main
from worldwright.designer._drafts import draft_from, file_of, first_draft
from worldwright.designer.server import LARGEST_REQUEST, Designer
from worldwright.envs.soft import EvoWorld, data_path

OFFLINE = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
OFFLINE += ["--disable-component-update", "--disable-sync"]
RING = {"body": [[3, 1], [2, 4]], "connections": [[0, 0, 1], [1, 2, 3]]}  # the bottom two are not joined


@contextlib.contextmanager
def serving(file, policy=None, port=0):
    with Designer(file, policy, port) as designer:
        threading.Thread(target=designer.serve_forever, args=[0.02]).start()
        try:
            yield designer
        finally:
            designer.shutdown()


def opened(context, designer):
    page = context.new_page()
    page.set_default_timeout(300_000)
    page.goto(designer.url)
    page.wait_for_selector("#select-1")
    return page


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("worlds") / "my world.json") as designer:
        yield designer


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=OFFLINE)


@pytest.fixture
def page(browser, server):
    for file in server.file.parent.iterdir():
        file.unlink()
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


def robot_in(file):
    return EvoWorld.from_json(file).objects["robot"].structure.tolist()


def saved(page, says="Saved"):
    page.keyboard.press("Control+s")
    page.wait_for_selector(f"#message:has-text('{says}')")


def reload(page):
    page.reload()
    page.wait_for_selector("#select-1")


def width_of_robot(page):
    return len(shown(page, "robot")[2][0])


def test_an_old_tab_never_saves_over_another_file(browser, tmp_path):
    (other := tmp_path / "b.json").write_text(before := file_of(first_draft([[3, 4]]))[0])
    with browser.new_context() as context:
        with serving(tmp_path / "a.json") as first:
            named = opened(context, first)
        with serving(None, port=first.server_port) as second:
            nameless = opened(context, second)
        with serving(other, port=first.server_port):
            drag(named, (6, 4))
            saved(named, "Nothing was saved")
            with named.expect_download() as download:
                named.click("text=Download this draft")
            assert len(robot_in(download.value.path())[0]) == 6
            with nameless.expect_download():
                nameless.keyboard.press("Control+s")
        with serving(tmp_path / "a.json", port=first.server_port):
            saved(named)
    assert (other.read_text(), len(robot_in(tmp_path / "a.json")[0])) == (before, 6)


def test_a_change_on_disk_or_from_another_tab_is_a_choice_and_both_versions_survive(page, server):
    second = opened(page.context, server)
    drag(page, (6, 4))
    drag(second, (0, 4), (0, 1))
    saved(second)
    theirs = server.file.read_text()
    saved(page, "has changed since")
    page.click("text=Cancel")
    assert (server.file.read_text(), page.is_visible("#unsaved"), second.is_visible("#unsaved")) == (
        theirs,
        True,
        False,
    )
    saved(page, "has changed since")
    page.click("text=Open the other version")
    page.wait_for_selector("#unsaved", state="hidden")
    assert shown(page, "robot")[0] == 0
    page.click("text=Restore")
    server.file.write_text("not even JSON")
    saved(page, "has changed since")
    page.click("text=Save mine")
    page.wait_for_selector("#message:has-text('my world.replaced-1.json')")
    assert server.file.with_name("my world.replaced-1.json").read_text() == "not even JSON"
    assert robot_in(server.file)[0] == [3] * 6
    for cell in ((7, 4), (8, 4)):  # its own saves are no conflict, nor is undoing past one
        drag(page, cell)
        saved(page)
        page.keyboard.press("Control+z")
        saved(page)
        page.keyboard.press("Control+y")


def test_a_draft_outlives_a_change_on_disk_a_reload_a_stroke_and_a_reload(page, server):
    drag(page, (6, 4))
    server.file.write_text(file_of(first_draft([[3, 4]]))[0])
    reload(page)
    assert (width_of_robot(page), page.is_visible("#unsaved")) == (2, False)
    drag(page, (3, 1))
    reload(page)
    assert (width_of_robot(page), page.is_visible("#unsaved")) == (3, True)
    page.click("text=Restore")
    assert width_of_robot(page) == 6
    saved(page, "has changed since")  # it began from the older file
    page.click("text=Cancel")
    page.click("#kept >> text=Discard")
    page.click("#discard")
    reload(page)
    assert (width_of_robot(page), page.is_visible("#keeping"), page.evaluate("localStorage.length")) == (2, False, 0)


def test_a_draft_outlives_a_reload_an_undo_and_a_reload_and_none_is_left_after_saving(page):
    drag(page, (6, 4))
    reload(page)
    page.click("#undo")
    reload(page)
    assert (width_of_robot(page), page.is_visible("#unsaved")) == (5, False)
    page.click("text=Restore")
    assert (width_of_robot(page), page.title()) == (6, "● worldwright designer")
    saved(page)
    assert not page.is_visible("#unsaved")
    reload(page)
    assert (page.is_visible("#unsaved"), page.is_visible("#keeping"), page.inner_text("#message")) == (False, False, "")


def test_two_tabs_keep_their_own_drafts(page, server):
    drag(page, (6, 4))
    second = opened(page.context, server)
    drag(second, (7, 4))
    drag(page, (6, 3))
    page.close()
    reload(second)
    widths = [width_of_robot(second)]
    second.click("text=Restore")
    assert sorted([*widths, width_of_robot(second)]) == [6, 7]


def test_an_imported_body_joins_the_world_and_an_imported_world_puts_the_draft_aside(page):
    page.click("#select-0")
    page.keyboard.press("5")
    drag(page, (7, 1), (7, 2))
    ground = shown(page, "ground")
    bring(page, json.dumps([[3] * 8]).encode(), "as the robot")
    assert (shown(page, "ground"), shown(page, "robot")[:3]) == (ground, (1, 3, [[3] * 8]))
    bring(page, file_of(first_draft([[4]]))[0].encode(), "Imported x.json.")
    reload(page)
    page.click("text=Restore")
    assert shown(page, "ground") == ground


def test_a_body_file_stays_one_and_keeps_its_other_keys(page, server):
    server.file.write_text(json.dumps({"body": [[0, 0, 0], [0, 3, 4]], "return": 1.5}))
    reload(page)
    drag(page, (2, 2))
    saved(page)
    assert json.loads(server.file.read_text()) == {"body": [[0, 3, 0], [0, 3, 4]], "return": 1.5}
    page.click("#add")
    drag(page, (9, 1))
    saved(page, "holds only a body")
    page.click("text=Save only the robot")
    page.wait_for_selector("#message:has-text('Saved the robot')")
    assert (list(json.loads(server.file.read_text())), page.is_visible("#unsaved")) == (["body", "return"], True)
    saved(page, "holds only a body")
    page.click("text=Turn the file into a world")
    page.wait_for_selector("#unsaved", state="hidden")
    assert list(json.loads(server.file.read_text())) == ["grid_width", "grid_height", "objects", "return"]


def test_nothing_is_lost_after_typing_in_a_field(page, server):
    page.fill("#height", "15")
    drag(page, (6, 4))
    page.fill("#name", "walker")
    page.click("#select-0")
    page.fill("#name", "floor")
    saved(page)
    _, height, objects = meaning(EvoWorld.from_json(server.file))
    assert (height, list(objects), objects["walker"][2][0]) == (15, ["floor", "walker"], [3] * 6)


def test_a_pit_can_be_split_and_painting_on_another_object_says_why_not(page, server):
    drag(page, (10, 0), button="right")
    assert "“ground” were left alone, since “robot” is selected" in page.inner_text("#message")
    page.click("#select-0")
    drag(page, (10, 0), (11, 0), button="right")
    saved(page, "is in pieces")
    page.click("#problems button")
    saved(page)
    assert {name: one.x for name, one in EvoWorld.from_json(server.file).objects.items()} == {
        "ground": 12,
        "robot": 1,
        "ground 2": 0,
    }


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
    page.select_option("#task", "GapJumper-v0")
    with page.expect_request("**/api/run"):
        page.click("#run")
    assert (page.inner_text("#run"), page.is_disabled("#run")) == ("Simulating…", True)
    page.wait_for_selector("#message:has-text('1 step. It ended because the robot')")
    assert "below the fall height (-3)" in page.inner_text("#message")
    lines = server.opening()["tasks"]
    assert [lines[id] for id in ("GapJumper-v0", "Climber-v0", "Walker-v0")] == [
        {"fall_y": 4},
        {"finish_y": 86},
        {"finish_x": 99},
    ]
    assert max(own.get("finish_x", 0) for own in lines.values()) + 5 < first_draft()["width"]
    page.select_option("#task", "Carrier-v0")
    assert "package" in run()["error"]
    bring(page, b"[[1, 2]]", "Imported")
    page.select_option("#task", "Walker-v0")
    assert "Horizontal actuator (3)" in run()["error"]
    assert page.inner_text("#voxels [data-key='3']") == "Horizontal actuator"


def test_an_export_trains_and_the_runs_own_copy_outlives_an_edit(browser, tmp_path, capsys):
    (world := tmp_path / "world.json").write_text(file_of(first_draft([[3, 4]]))[0])
    tiny = ["--steps", "8", "--num-envs", "1", "--rollout-steps", "8", "--epochs", "1", "--minibatches", "1"]
    arguments = ["--env-args", json.dumps({"terrain": str(world)}), "--eval-episodes", "0", "--no-check", "--quiet"]
    assert main(["train", "Walker-v0", "--agent", "ppo", "--out", str(tmp_path / "run"), *arguments, *tiny]) == 0
    world.write_text(file_of(first_draft())[0])
    with pytest.warns(UserWarning, match="To use it, add --env-args") as heard:
        assert main(["eval", str(tmp_path / "run"), "--episodes", "1"]) == 2
    offer = shlex.split(str(heard[0].message).partition("To use it, add ")[2])
    assert main(["eval", str(tmp_path / "run"), "--episodes", "1", *offer]) == 0
    with serving(world, tmp_path / "run") as designer, browser.new_context() as context:
        page = opened(context, designer)
        page.click("#run")
        page.wait_for_selector("#message:has-text('does not fit this robot')")
        page.click("#trained-robot")
        page.click("#run")
        page.wait_for_selector("#message:has-text('in 500 steps')")


def test_every_world_of_evolution_gym_keeps_its_meaning(tmp_path):
    with np.load(RECORDED) as recorded:
        files = [Path(data_path(name)) for name, _ in recorded["worlds"].tolist()]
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

    for file in server.file.parent.iterdir():
        file.unlink()
    request = json.dumps({"draft": first_draft(), "file": str(server.file)})
    assert server.server_address[0] == "127.0.0.1"
    assert status(body=request, Origin="http://elsewhere.invalid") == status("/", Host="elsewhere.invalid") == 403
    assert status(body=request, Content_Type="text/plain") == 415
    assert status(body="", Content_Length=str(LARGEST_REQUEST + 1)) == 413
    assert status("/../_server.py") == 404
    for faulty in ("[", "[]", '{"draft": 1}', request.replace('"width": 110', '"width": 4')):
        assert status(body=faulty) == 400
    assert status(body=json.dumps({"draft": first_draft(), "file": "other.json"})) == 409
    assert not list(server.file.parent.iterdir())
    assert status(body=request, Origin=server.url.rstrip("/")) == 200
    assert list(server.file.parent.iterdir()) == [server.file]


def test_a_faulty_file_is_refused_and_left_alone(tmp_path, capsys):
    (file := tmp_path / "world.json").write_text("{")
    assert main(["design", str(file), "--no-browser"]) == main(["design", str(tmp_path / "notes.txt")]) == 2
    assert ("world.json is not valid JSON" in capsys.readouterr().err, file.read_text()) == (True, "{")
