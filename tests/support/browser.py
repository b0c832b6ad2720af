"""A real browser, in the words of what a person does with it."""

import pytest
from selenium.common.exceptions import StaleElementReferenceException, TimeoutException
from selenium.webdriver import ActionChains
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from callosity.benchmarks.browsers import BROWSERS
from callosity.engine.errors import UsageError

LAPTOP, TABLET = (1366, 768), (820, 1180)
_PATIENCE_S = 30


class Browser:
    def __init__(self, name):
        try:
            self.driver = BROWSERS[name]()
        except UsageError as missing:
            pytest.skip(str(missing))
        self.resize(LAPTOP)

    def close(self):
        self.driver.quit()

    def resize(self, size):
        """Of the page, without the window's frame."""
        frame = self.run("[outerWidth - innerWidth, outerHeight - innerHeight]")
        self.driver.set_window_size(size[0] + frame[0], size[1] + frame[1])
        self.until(lambda: self.run("[innerWidth, innerHeight]") == list(size))

    def watch_faults(self):
        """From now on, `faults` lists the page's uncaught errors and breaches of its policy."""
        self.run(
            "['error', 'unhandledrejection', 'securitypolicyviolation'].forEach((kind) =>"
            " addEventListener(kind, (event) => (window.faults ??= []).push("
            "`${kind}: ${event.message ?? event.reason ?? event.blockedURI}`)))"
        )

    def faults(self):
        return self.run("window.faults ?? []")

    def run(self, expression, *arguments):
        return self.driver.execute_script(f"return {expression}", *arguments)

    def until(self, condition):
        wait = WebDriverWait(self.driver, _PATIENCE_S, 0.03, [StaleElementReferenceException])
        try:
            return wait.until(lambda _: condition())
        except TimeoutException:
            pytest.fail(f"waited in vain, and the page says: {self.run('document.body.innerText')}")

    def texts(self, selector):
        """Of those that are shown."""
        return self.run(
            "[...document.querySelectorAll(arguments[0])]"
            ".filter((each) => each.checkVisibility()).map((each) => each.textContent)",
            selector,
        )

    def find(self, selector, text=""):
        """Waits for an element that is shown and holds this text."""
        return self.until(
            lambda: self.run(
                "[...document.querySelectorAll(arguments[0])].find("
                "(each) => each.checkVisibility() && each.textContent.includes(arguments[1]))",
                selector,
                text,
            )
        )

    def click(self, selector, text=""):
        self.until(lambda: self.find(selector, text).click() or True)

    def press(self, *keys):
        self.actions().send_keys(*keys).perform()

    def actions(self):
        return ActionChains(self.driver, duration=0)

    def all(self, selector):
        return self.driver.find_elements(By.CSS_SELECTOR, selector)

    def box(self, selector):
        """(left, top, right, bottom) in the window."""
        box = self.run("arguments[0].getBoundingClientRect().toJSON()", self.find(selector))
        return box["left"], box["top"], box["right"], box["bottom"]
