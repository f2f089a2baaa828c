"""A private ActiveMQ Classic, from the installed package, on a loopback port."""

import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

from cepaas.demo import DemoError

HOST = "127.0.0.1"
START_SECONDS_MAX = 120
STOP_SECONDS_MAX = 15
LOG_LINES_SHOWN = 20
HOW_TO_INSTALL = (
    "ActiveMQ Classic is not installed. On Debian or Ubuntu: apt-get install activemq. "
    "Elsewhere, put java on the PATH and set ACTIVEMQ_HOME to the folder that holds bin/activemq.jar."
)

# Debian's own configuration, with STOMP in place of OpenWire. Nothing is tuned.
_CONFIGURATION = """\
<beans xmlns="http://www.springframework.org/schema/beans" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
  xsi:schemaLocation="
    http://www.springframework.org/schema/beans http://www.springframework.org/schema/beans/spring-beans.xsd
    http://activemq.apache.org/schema/core http://activemq.apache.org/schema/core/activemq-core.xsd">
  <broker xmlns="http://activemq.apache.org/schema/core" useJmx="false" brokerName="localhost" dataDirectory="data">
    <persistenceAdapter><kahaDB directory="data/kahadb"/></persistenceAdapter>
    {elements}
  </broker>
</beans>
"""


def home() -> Path | None:
    """Where ActiveMQ is installed, if it is and can run."""
    folder = Path(os.environ.get("ACTIVEMQ_HOME") or "/usr/share/activemq")
    return folder if (folder / "bin" / "activemq.jar").is_file() and shutil.which("java") else None


class ActiveMQ:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        with socket.create_server((HOST, 0)) as free:
            self.port: int = free.getsockname()[1]
        self.url = f"stomp://{HOST}:{self.port}"
        self.process: subprocess.Popen[bytes] | None = None

    def elements(self) -> str:
        """The rest of the <broker> element."""
        return f'<transportConnectors><transportConnector uri="{self.url}"/></transportConnectors>'

    def start(self) -> None:
        """Return once it listens. It keeps its data and its port from one start to the next."""
        if (installed := home()) is None:
            raise DemoError(HOW_TO_INSTALL)
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / "activemq.xml").write_text(_CONFIGURATION.format(elements=self.elements()))
        # The first options make a short-lived JVM start sooner, and leave nothing in /tmp when it is killed.
        command = ["java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xmx512m"]
        # Schemas come from the jars, never from the network.
        command += ["-Djavax.xml.accessExternalSchema=file,jar", f"-Dactivemq.home={installed}"]
        command += [f"-Dactivemq.{name}={self.folder}" for name in ("base", "conf", "data")]
        command += ["-jar", str(installed / "bin" / "activemq.jar"), "start", "xbean:file:activemq.xml"]
        log = self.folder / "activemq.log"
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                command, cwd=self.folder, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
        deadline = time.monotonic() + START_SECONDS_MAX
        while not self._listens():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                last_lines = log.read_text(errors="replace").splitlines()[-LOG_LINES_SHOWN:]
                raise DemoError("\n".join(["ActiveMQ did not start", *last_lines]))
            time.sleep(0.05)

    def stop(self) -> None:
        if self.process:
            self.process.terminate()
            try:
                self.process.wait(STOP_SECONDS_MAX)
            except subprocess.TimeoutExpired:
                self.kill()

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()

    def _listens(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((HOST, self.port)) == 0
