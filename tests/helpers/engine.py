"""A real container engine, Podman, that cannot outlive the test or reach beyond it.

It has its own processes, mounts and network, which only its first process holds, and that process dies
with ours. Images and volumes are in memory. The network touches no real interface, so nothing is pulled.
"""

import contextlib
import json
import os
import shlex
import signal
import subprocess
from pathlib import Path

import base_images
from federation import until
from support import absent, program

PROGRAMS = ("podman", "crun", "conmon", "aardvark-dns", "catatonit", "docker-compose", "ip", "nft", "busybox")
SOCKET = "/run/podman.sock"
CONTAINERS_CONF = """
[containers]
cgroups = "disabled"
default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]  # Podman's own may be above the machine's
log_driver = "k8s-file"

[engine]
cgroup_manager = "cgroupfs"
events_logger = "file"
lock_type = "file"
runtime = "crun"
helper_binaries_dir = {helpers}

[network]
network_backend = "netavark"
firewall_driver = "nftables"
network_config_dir = "/run/networks"
"""
STORAGE_CONF = """
[storage]
driver = "overlay"
graphroot = "/var/lib/containers/storage"
runroot = "/run/containers/storage"
"""
LOCAL = {"": [{"type": "insecureAcceptAnything"}]}
POLICY = {"default": [{"type": "reject"}], "transports": {"tarball": LOCAL, "containers-storage": LOCAL}}
FIRST_PROCESS = f"""
read pid _ </proc/self/stat
mount -t proc proc /proc
for folder in /run /var/lib /var/cache /var/tmp /dev/shm; do mount -t tmpfs scratch $folder; done
# crun refuses a machine that has both versions of control groups.
if mountpoint -q /sys/fs/cgroup/unified; then umount /sys/fs/cgroup/unified; fi
ip link set lo up
echo $pid
podman system service --time 0 unix://{SOCKET} &
# Podman leaves the timing of health checks to systemd, which does not run here.
while sleep 1; do
    podman ps -q --filter health=starting --filter health=unhealthy |
        xargs -rn1 podman healthcheck run || true
done >/dev/null
"""
DOCKER = '#!/bin/sh\n[ "$1" = compose ] && shift && exec docker-compose "$@"\n'


class Engine(contextlib.AbstractContextManager):
    """`run` takes the words `docker compose` and `podman`. The base images are there, under their names."""

    def __init__(self, folder):
        if os.geteuid():
            absent("the container engine needs root")
        self.folder, self.log = folder, folder / "engine.log"
        self.env = _configure(folder)
        self.pid = None

    def __enter__(self):
        apart = "setpriv --pdeathsig KILL unshare --net --mount --pid --ipc --fork --kill-child"
        with self.log.open("ab") as log:
            self._first = subprocess.Popen(
                [*apart.split(), "bash", "-ec", FIRST_PROCESS],
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
            )
        try:
            self.pid = int(self._first.stdout.readline() or 0)
            if not self.pid:
                absent(f"the container engine cannot have its namespaces: {self.log.read_text()}")
            until(self.file(SOCKET).exists, what=f"Podman; see {self.log}")
            base_images.load(self)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception):
        """Linux ends every process of a namespace with its first, and then drops its mounts."""
        if self._first.poll() is None:
            os.kill(self.pid or self._first.pid, signal.SIGKILL)
        self._first.wait()
        self._first.stdout.close()

    def file(self, path):
        """One of the engine's files, as this process can reach it."""
        return Path(f"/proc/{self.pid}/root{path}")

    def volume(self, name):
        return self.file(
            self.run(["podman", "volume", "inspect", "-f", "{{.Mountpoint}}", name]).stdout.strip()
        )

    def inspect(self, container):
        return json.loads(self.run(["podman", "container", "inspect", container]).stdout)[0]

    def run(self, command, cwd="/", env=None, check=True):
        """Run a list of words or a shell script to its end."""
        script = command if isinstance(command, str) else shlex.join(map(str, command))
        done = subprocess.run(
            ["nsenter", "-t", str(self.pid), "-n", "-m", "-p", "-i", "env", "-C", cwd, "bash", "-ec", script],
            env=self.env | (env or {}),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=1800,
        )
        assert not (check and done.returncode), f"{script}\n{done.stdout}{done.stderr}"
        return done


def _configure(folder):
    """Write the engine's settings, and return the environment that names them."""
    places = list(dict.fromkeys(os.path.dirname(program(name)) for name in PROGRAMS))
    helpers = [*places, str(Path(program("podman")).parents[1] / "lib" / "podman")]
    (folder / "containers.conf").write_text(CONTAINERS_CONF.format(helpers=json.dumps(helpers)))
    (folder / "storage.conf").write_text(STORAGE_CONF)
    (folder / ".config" / "containers").mkdir(parents=True)
    (folder / ".config" / "containers" / "policy.json").write_text(json.dumps(POLICY))
    (folder / "bin").mkdir()
    (folder / "bin" / "docker").write_text(DOCKER)
    (folder / "bin" / "docker").chmod(0o755)
    return {
        "PATH": os.pathsep.join([str(folder / "bin"), *places, os.environ["PATH"]]),
        "HOME": str(folder),
        "CONTAINERS_CONF": str(folder / "containers.conf"),
        "CONTAINERS_STORAGE_CONF": str(folder / "storage.conf"),
        "PODMAN_IGNORE_CGROUPSV1_WARNING": "1",
        "DOCKER_HOST": f"unix://{SOCKET}",
        "DOCKER_BUILDKIT": "0",  # Podman builds by itself
    }
