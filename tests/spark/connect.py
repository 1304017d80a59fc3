"""A real Spark Connect server in a process of its own, on loopback."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from tests.external.server import free_port


@contextmanager
def server():
    """Yield its URL."""
    import pyspark

    home = pyspark.__path__[0]
    port = free_port()
    settings = {
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": port,
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": 2,
        "spark.log.level": "ERROR",
    }
    command = [Path(home, "bin", "spark-submit"), "--master", "local[2]", "--driver-memory", "2g"]
    command += [f"--conf={name}={value}" for name, value in settings.items()]
    command += ["--class", "org.apache.spark.sql.connect.service.SparkConnectServer", "spark-internal"]
    variables = os.environ | {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1", "SPARK_HOME": home}
    with tempfile.TemporaryDirectory() as folder, subprocess.Popen(command, cwd=folder, env=variables) as process:
        try:
            while not _is_listening(port):
                assert process.poll() is None, "the server did not start"
                time.sleep(0.2)
            yield f"sc://127.0.0.1:{port}"
        finally:
            process.terminate()


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
