"""Headless Chromium, driven over its debugging pipe. It opens local files and has no network."""

import json
import os
import select
import shutil
import subprocess

CHROMIUM = shutil.which(os.environ.get("CHROMIUM", "chromium"))
TIMEOUT_SECONDS = 120

FLAGS = [
    "--headless",
    "--remote-debugging-pipe",
    "--no-sandbox",  # It cannot have one in a container, and opens only our own pages.
    "--no-first-run",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-extensions",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--no-proxy-server",
    "--hide-scrollbars",
]

KEY_CODES = {"Enter": 13, "End": 35, "ArrowLeft": 37}
WINDOW_HEIGHT = 800


class Browser:
    """One tab. `problems` and `requests` are those since the page was opened."""

    def __init__(self, profile):
        their_input, self.commands = os.pipe()
        self.answers, their_output = os.pipe()
        # Chromium reads descriptor 3 and writes 4.
        launcher = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null', "sh"]
        self.process = subprocess.Popen(
            [*launcher, CHROMIUM, *FLAGS, f"--user-data-dir={profile}", "about:blank"],
            stdin=their_input,
            stdout=their_output,
            stderr=subprocess.DEVNULL,
        )
        os.close(their_input)
        os.close(their_output)
        self.unread = b""
        self.calls = 0
        self.session = {}
        self.problems = []
        self.requests = []
        self.is_loaded = False

        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in ["Page", "Runtime", "Log", "Network"]:
            self.call(f"{domain}.enable")

    def close(self):
        os.close(self.commands)  # That ends it.
        self.process.wait(TIMEOUT_SECONDS)
        os.close(self.answers)

    def call(self, method, **params):
        self.calls += 1
        message = {"id": self.calls, "method": method, "params": params, **self.session}
        os.write(self.commands, json.dumps(message).encode() + b"\0")
        while (answer := self.receive()).get("id") != self.calls:
            pass
        assert "error" not in answer, answer
        return answer["result"]

    def receive(self):
        while b"\0" not in self.unread:
            assert select.select([self.answers], [], [], TIMEOUT_SECONDS)[0], "Chromium hangs"
            more = os.read(self.answers, 1 << 20)
            assert more, "Chromium has ended"
            self.unread += more
        text, _, self.unread = self.unread.partition(b"\0")
        message = json.loads(text)
        self.take_note(message.get("method"), message.get("params"))
        return message

    def take_note(self, event, params):
        if event in ("Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded"):
            self.problems.append(params)
        elif event == "Network.requestWillBeSent":
            self.requests.append(params["request"]["url"])
        elif event == "Page.loadEventFired":
            self.is_loaded = True

    def open(self, path, width=1280, theme="light"):
        metrics = {"width": width, "height": WINDOW_HEIGHT, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **metrics)
        scheme = {"name": "prefers-color-scheme", "value": theme}
        self.call("Emulation.setEmulatedMedia", features=[scheme])
        self.problems, self.requests, self.is_loaded = [], [], False
        self.call("Page.navigate", url=path.resolve().as_uri())
        while not self.is_loaded:
            self.receive()

    def evaluate(self, expression):
        answer = self.call(
            "Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def each(self, selector, expression):
        """The value of `expression` for each element, `it`, that matches."""
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.evaluate(f"{found}.map((it) => {expression})")

    def texts(self, selector):
        return self.each(selector, "it.textContent")

    def focus(self, selector, text=""):
        """Gives the keyboard to the first element that matches, and holds `text`."""
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        self.evaluate(f"{found}.find((it) => it.textContent.includes({json.dumps(text)})).focus()")

    def press(self, key):
        stroke = {"key": key, "windowsVirtualKeyCode": KEY_CODES[key]}
        text = "\r" if key == "Enter" else ""
        self.call("Input.dispatchKeyEvent", type="keyDown", text=text, **stroke)
        self.call("Input.dispatchKeyEvent", type="keyUp", **stroke)

    def activate(self, selector, text=""):
        self.focus(selector, text)
        self.press("Enter")

    def type(self, selector, text):
        self.focus(selector)
        self.call("Input.insertText", text=text)
