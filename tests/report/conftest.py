import os
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

from neardex import Index
from neardex.report import write_report

FLAGS = [
    "--headless",
    "--window-size=1280,900",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-dev-shm-usage",
    "--disable-sync",
    "--no-first-run",
]


@pytest.fixture
def index_of(tmp_path):
    """A function that puts documents in the test's one index, which stores texts by default."""
    opened = []

    def index_of(documents, **settings):
        opened.append(Index(tmp_path / "index.db", **{"store_text": True} | settings))
        opened[-1].add_many(documents)
        return opened[-1]

    yield index_of
    for index in opened:
        index.close()


@pytest.fixture(scope="session")
def browser(missing_program):
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        missing_program("Chromium and its driver are not installed")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    # Chromium refuses to start as root with its sandbox on.
    for flag in FLAGS + ["--no-sandbox"] * (os.name == "posix" and os.geteuid() == 0):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


class Page:
    def __init__(self, browser, summary):
        self.browser, self.summary = browser, summary

    def find(self, selector):
        return self.browser.find_element(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)"
        return self.browser.execute_script(script, selector)

    def pairs(self):
        ids = self.texts("tbody bdi")
        return list(zip(ids[::2], ids[1::2], strict=True))

    def marks(self):
        return [self.texts(f"article:nth-child({side}) mark") for side in (1, 2)]

    def totals(self):
        return dict(zip(self.texts("dt"), self.texts("dd"), strict=True))


@pytest.fixture
def show(browser, tmp_path):
    """Writes a report and opens it. Any error in the browser's console fails the test."""

    def show(index, **options):
        summary = write_report(index, tmp_path / "report.html", overwrite=True, **options)
        browser.get("about:blank")
        browser.get_log("performance")
        browser.get((tmp_path / "report.html").as_uri())
        return Page(browser, summary)

    yield show
    assert browser.get_log("browser") == []
