"""`douane up` as a user runs it, and a webhook to hear from it."""

import contextlib
import json
import os
import signal
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import psutil

PATIENCE = 360
OPEN = ("PENDING", "RUNNING", "CANCELLING")


def until(condition, describe=lambda: "", seconds=PATIENCE):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"It never happened.\n{describe()}"
        time.sleep(0.25)
    return value


def own_environment():
    """Without the address of the Prefect API that this process may have started for itself."""
    return {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Webhook:
    """Answers with `status`, and keeps the messages that it accepted."""

    def __init__(self):
        self.messages, self.status = [], 200
        hook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                hook.messages += [message] * (hook.status == 200)
                self.send_response(hook.status)
                self.end_headers()

            def log_message(self, *arguments):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}/secret-of-the-webhook"

    def __enter__(self):
        threading.Thread(target=self.server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *error):
        self.server.shutdown()
        self.server.server_close()

    def about(self, words):
        return [message for message in self.messages if words in message["subject"]]


class Up:
    def __init__(self, site, environment):
        self.site, self.environment, self.process = site, environment, None
        site.files.mkdir(exist_ok=True)
        self.log_file = site.files / "up.log"

    def start(self):
        with self.log_file.open("a") as log:
            options = ("--prefect-port", 0, "--mlflow-port", 0, "--json")
            self.process = self.site.spawn("up", *options, env=self.environment, stderr=log)
        printed = ""
        while not printed.endswith("\n}\n"):
            printed += (line := self.process.stdout.readline())
            assert line, self.log()
        self.shown = json.loads(printed)
        file = self.shown["password_file"]
        account = f"douane:{Path(file).read_text()}" if file else self.environment["PREFECT_API_AUTH_STRING"]
        self.account = tuple(account.split(":"))
        return self

    def stop(self, how=signal.SIGTERM):
        """Returns the exit status, once every process under it is gone too."""
        if self.process and self.process.poll() is None:
            children = psutil.Process(self.process.pid).children(recursive=True)
            self.process.send_signal(how)
            self.process.communicate(timeout=PATIENCE)
            self.until(lambda: all(map(is_gone, children)))
        return self.process and self.process.returncode

    def log(self):
        return self.log_file.read_text()

    def until(self, condition):
        return until(condition, self.log)

    def child(self, role):
        """The process with this role, if there is one just now."""
        for child in psutil.Process(self.process.pid).children(recursive=True):
            with contextlib.suppress(psutil.Error):
                if child.cmdline()[3:5] == ["douane.flows.child", role]:
                    return child
        return None

    def prefect(self, path, **body):
        url = f"{self.shown['prefect']}/api/{path}"
        answer = httpx.post(url, json=body, auth=self.account, timeout=PATIENCE, trust_env=False)
        return answer.raise_for_status().json()

    def runs(self):
        """Oldest first, less those that are yet to come."""
        runs = self.prefect("flow_runs/filter", sort="EXPECTED_START_TIME_ASC")
        return [run for run in runs if run["state_type"] != "SCHEDULED"]

    def at_rest(self):
        """Wait until no run is under way, and return the runs."""
        self.until(
            lambda: not self.child("run") and not any(run["state_type"] in OPEN for run in self.runs())
        )
        return self.runs()

    def versions(self):
        return list(self.site.workspace.history().models["code"].versions.values())

    def wait_for_version(self, number):
        return self.until(lambda: self.versions()[number - 1 :])[0]
