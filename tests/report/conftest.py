import base64
import csv
import os
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from neardex import Index
from neardex.report import write_report

FLAGS = [
    "--headless",
    "--window-size=1280,900",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-dev-shm-usage",
    "--disable-sync",
    # Without these, Chromium starts a process for each page and emulates a graphics card.
    "--disable-features=BackForwardCache,RenderDocument,ProactivelySwapBrowsingInstance",
    "--disable-site-isolation-trials",
    "--disable-gpu",
    "--disable-software-rasterizer",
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
        ids = self.texts("#pairs tbody bdi")
        return list(zip(ids[::2], ids[1::2], strict=True))

    def documents(self):
        cells = (self.texts(f"#documents .list {each}") for each in (".id", ".status", ".score"))
        return list(zip(*cells, strict=True))

    def show_pairs(self):
        self.find("[role=tab][value=pairs]").click()

    def press(self, key):
        """Press a key, and return the element that then has the focus."""
        self.browser.switch_to.active_element.send_keys(key)
        return self.browser.switch_to.active_element

    def emulate(self, scheme):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})

    def print(self):
        pypdfium2 = pytest.importorskip("pypdfium2")
        printed = self.browser.execute_cdp_cmd("Page.printToPDF", {"printBackground": True})
        return pypdfium2.PdfDocument(base64.b64decode(printed["data"]))

    def printed_text(self):
        pages = (page.get_textpage().get_text_range() for page in self.print())
        return " ".join(" ".join(pages).split())

    def print_list(self, view):
        self.browser.execute_script("window.print = () => {}")  # The test prints, with no dialog.
        self.find(f"#{view} .print-list").click()
        return self.printed_text()

    def download(self, view, folder):
        behaviour = {"behavior": "allow", "downloadPath": str(folder)}
        self.browser.execute_cdp_cmd("Browser.setDownloadBehavior", behaviour)
        self.find(f"#{view} .csv").click()
        path = folder / f"{view}.csv"
        WebDriverWait(path, 20, 0.02).until(lambda path: path.exists() and path.stat().st_size)
        with path.open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))

    def marks(self):
        return [self.texts(f"article:nth-child({side}) mark") for side in (1, 2)]

    def totals(self):
        return dict(zip(self.texts("dt"), self.texts("dd"), strict=True))


@pytest.fixture
def show(open_page, tmp_path):
    """A function that writes a report and opens it."""

    def show(index, **options):
        summary = write_report(index, tmp_path / "report.html", overwrite=True, **options)
        return open_page(tmp_path / "report.html", summary)

    return show


@pytest.fixture
def open_page(browser):
    """A function that opens a report. Any error in the browser's console fails the test."""

    def open_page(path, summary=None):
        browser.get_log("performance")
        browser.get(path.as_uri())
        return Page(browser, summary)

    yield open_page
    browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": []})
    assert browser.get_log("browser") == []
