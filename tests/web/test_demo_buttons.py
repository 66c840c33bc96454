"""The buttons of `demo --serve`, by way of the sign-in link that it prints."""

import re

import httpx2

from tests.support.servers import Server, eventually


def test_each_button_works_and_no_file_is_written(configure, tmp_path, capfd):
    with Server("--serve", command="demo", BESTBEFORE_TOKEN="") as server:
        link = eventually(lambda: re.search(r"http\S+/sign-in\S+", capfd.readouterr().out))[0]
        with httpx2.Client(headers={"Origin": server.url}, timeout=60) as browser:
            key = dict([browser.get(link).headers["location"].partition("#")[2].split("=")])

            def press(path, **fields):
                return browser.post(f"{server.url}/act/{path}", data=fields | key).text

            assert "9 records published" in press("cityPortal/run")
            assert "Muted fuelPrices" in press("fuelPrices/mute", duration="2h", note="told them")
            assert "Unmuted fuelPrices" in press("fuelPrices/unmute")
            assert "3 records published" in press("grainPrices/accept")
            asked = browser.get(f"{server.url}/act/grainPrices/rollback").text
            version = re.search(r'name="version" value="(\d+)"', asked)[1]
            assert "of 12 records" in press("grainPrices/rollback", version=version)
            page = browser.get(f"{server.url}/seeds/reservoirLevels").text
            held = re.search(r'name="version" value="(\d+)"', page)[1]
            assert "273 records published" in press("reservoirLevels/accept", version=held)
            assert "</del>" in browser.get(f"{server.url}/seeds/hospitalAdmissions/changes").text
        assert server.stop() == 0
    assert not list(tmp_path.iterdir())
