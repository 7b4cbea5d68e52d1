import subprocess
import tempfile

from tests.support.programs import accepts, eventually, free_port, require


class Redis:
    """A context manager that runs a throw-away server on loopback. It can be restarted on the same port."""

    def __init__(self):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        self.kill()

    def start(self):
        options = ["--bind", "127.0.0.1", "--port", str(self.port), "--save", "", "--dir", tempfile.gettempdir()]
        self.process = subprocess.Popen([require("redis-server"), *options], stdout=subprocess.DEVNULL)
        eventually(lambda: accepts(self.port))

    def kill(self):
        self.process.kill()
        self.process.wait()
