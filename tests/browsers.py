"""A fixture that runs a test in each real browser. Browsers and drivers come from PATH: nothing is downloaded."""

import os
import shutil

import pytest

PROGRAMS = {
    "chromium": (("chromium", "chromium-browser", "google-chrome"), "chromedriver"),
    "firefox": (("firefox-esr", "firefox"), "geckodriver"),
}
CHROMIUM_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    " --disable-component-update --disable-sync --disable-dev-shm-usage"
)


class Browser:
    """Finds by CSS selector, and waits for what a page does in its own time."""

    def __init__(self, driver, downloads):
        self.driver, self.run, self.downloads = driver, driver.execute_script, downloads

    def open(self, address):
        self.driver.get("about:blank")
        self.driver.set_window_size(1200, 900)
        self.driver.get(address)

    def narrow(self):
        """A phone's width. Firefox's window is at least 500 pixels wide, which is within the pages' phone layout."""
        self.driver.set_window_size(360, 800)
        if self.driver.name != "firefox":
            size = {"width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": True}
            self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        self.until(lambda: self.run("return innerWidth") <= 500)

    def close(self):
        if self.driver.name != "firefox":
            self.driver.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
        self.driver.get("about:blank")

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def texts(self, selector):
        """Of the matching elements that are displayed."""
        script = "return [...document.querySelectorAll(arguments[0])]"
        return self.run(script + ".filter(e => e.checkVisibility()).map(e => e.innerText)", selector)

    def text(self, selector):
        return " ".join(self.texts(selector))

    def choose(self, selector, value):
        self.find(f'{selector} option[value="{value}"]').click()

    def press(self, *keys):
        """Types into whatever has the focus."""
        self.actions().send_keys(*keys).perform()

    def actions(self):
        from selenium.webdriver import ActionChains

        return ActionChains(self.driver, duration=0)

    def click(self, selector):
        """As soon as it is there, though the page may be drawing it anew."""
        self.until(lambda: self.find(selector).click() or True)

    def until(self, condition):
        from selenium.common import ElementNotInteractableException, StaleElementReferenceException, TimeoutException
        from selenium.webdriver.support.wait import WebDriverWait

        passing = [ElementNotInteractableException, StaleElementReferenceException]
        try:
            return WebDriverWait(self.driver, 60, 0.05, passing).until(lambda _: condition())
        except TimeoutException:
            pytest.fail(f"waited in vain at a page that says:\n{self.text('body')}")

    def overflows(self):
        return self.run("return document.documentElement.scrollWidth > document.documentElement.clientWidth")


def start(name, downloads):
    os.environ.update(SE_AVOID_STATS="true", SE_OFFLINE="true")
    names, driver_name = PROGRAMS[name]
    program, driver = next(filter(None, map(shutil.which, names)), None), shutil.which(driver_name)
    if not (program and driver):
        (pytest.fail if os.environ.get("HANDTRAJ_REQUIRE_BROWSERS") else pytest.skip)(f"needs {name} and {driver_name}")
    from selenium import webdriver

    if name == "firefox":
        options = webdriver.FirefoxOptions()
        options.binary_location = program
        options.add_argument("--headless")
        options.set_preference("fission.autostart", False)  # fewer processes to start
        options.set_preference("browser.download.folderList", 2)  # the folder that is named next
        options.set_preference("browser.download.dir", str(downloads))
        options.set_preference("browser.download.alwaysOpenPanel", False)
        return webdriver.Firefox(options, webdriver.FirefoxService(driver))
    options = webdriver.ChromeOptions()
    options.binary_location = program
    for flag in CHROMIUM_FLAGS.split() + ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0):
        options.add_argument(flag)
    options.add_experimental_option("prefs", {"download.default_directory": str(downloads)})
    return webdriver.Chrome(options, webdriver.ChromeService(driver))


@pytest.fixture(scope="session")
def browsers():
    """Each browser starts once, at its first test."""
    started = {}
    yield started
    for browser in started.values():
        browser.driver.quit()


@pytest.fixture(params=PROGRAMS)
def browser(request, browsers, tmp_path_factory):
    if request.param not in browsers:
        downloads = tmp_path_factory.mktemp("downloads")
        browsers[request.param] = Browser(start(request.param, downloads), downloads)
    yield browsers[request.param]
    browsers[request.param].close()
