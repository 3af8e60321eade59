"""Test hosts on a private network. Each has its own interfaces, processes and file system.

A host is a set of Linux namespaces that only its first process holds, and that process dies with
ours. So nothing is left behind, and no packet can leave: the network touches no real interface.
"""

import contextlib
import os
import secrets
import shlex
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import psutil

from federation import GRADMESH, hospitals, until
from gradmesh_proto.security.authority import Authority
from support import ROOT, absent, program

PATH = "/opt/python/bin:/usr/local/bin:/usr/bin:/usr/sbin"
PACKAGES = Path(sysconfig.get_path("purelib"))
# Python is also in /opt, as it may live in a home folder, which a confined service cannot see.
PYTHON = [(sys.base_prefix, "/opt/python", "ro"), (PACKAGES, "/opt/packages", "ro")]
PYTHON += [(sys.base_prefix, sys.base_prefix, "ro")] * (not sys.base_prefix.startswith("/usr"))
# For a host that runs `federation.GRADMESH` from the checkout.
CHECKOUT = [(ROOT, ROOT, "ro"), (sys.prefix, sys.prefix, "ro")]

# A new root with this machine's programs, and none of its files, settings or devices.
NEW_ROOT = """
read pid _ </proc/self/stat
mount -t tmpfs -o mode=755 root .; cd "$PWD"
mkdir -p usr etc/alternatives proc sys dev run root var/tmp .upper .work .old; mkdir -m 1777 tmp
mount -t overlay -o lowerdir=/usr,upperdir=.upper,workdir=.work usr usr
for name in bin sbin lib lib64; do ln -s usr/$name $name; done
mount -t proc proc proc; mount -o bind,ro proc/sys proc/sys; mount -t sysfs -o ro sys sys
mount -t tmpfs -o mode=755 dev dev; cp -a /dev/null /dev/zero /dev/full /dev/*random /dev/tty dev
ln -s pts/ptmx dev/ptmx
cp -a /etc/ld.so.cache etc; cp -L /etc/os-release etc; mount -o bind,ro /etc/alternatives etc/alternatives
echo root:x:0:0::/root:/bin/sh >etc/passwd; echo root:x:0: >etc/group
echo nameserver 127.0.0.1 >etc/resolv.conf; echo 'hosts: files' >etc/nsswitch.conf
attach() {
    if [ -d "$1" ]; then mkdir -p ".$2"; else mkdir -p "$(dirname ".$2")"; touch ".$2"; fi
    mount -o "bind,$3" "$1" ".$2"
}
"""
# A real systemd as the first process, with no units but a few empty targets.
SYSTEMD = """
mount --make-rshared /; mount -t cgroup2 cgroup /sys/fs/cgroup
for name in system system-generators; do mount -t tmpfs -o mode=755 none /usr/lib/systemd/$name; done
mkdir -p /etc/systemd/system; cd /usr/lib/systemd/system
for name in sysinit basic multi-user network-online; do
    printf '[Unit]\\nDefaultDependencies=no\\n' >$name.target
done
mkdir service.d; printf '[Service]\\nStandardOutput=append:/run/services.log\\n' >service.d/log.conf
systemd-machine-id-setup 2>/dev/null
exec env -i container=test setpriv --bounding-set -sys_time,-sys_boot,-sys_module \\
    /usr/lib/systemd/systemd --unit multi-user.target
"""


class Host:
    """`mounts` are (source, target, "ro" or "rw"). `names` is the file that serves as /etc/hosts."""

    def __init__(self, network, name, mounts=(), names=None, read_only=False, systemd=False):
        self.name, self.log, self.started = name, network.folder / f"{name}.log", []
        mounts = [*PYTHON, (names or network.names, "/etc/hosts", "ro"), *mounts]
        script = [
            NEW_ROOT,
            *(shlex.join(["attach", *map(str, mount)]) for mount in mounts),
            f"hostname {name}; ip link set lo up; pivot_root . .old; cd /; umount -l /.old",
            "ln -sf /opt/python/lib/libpython* /usr/lib/$(uname -m)-linux-gnu",
            "mount -o bind /tmp /tmp; mount -o remount,bind,ro /; mount -o remount,bind,ro /usr" * read_only,
            "echo $pid",
            SYSTEMD if systemd else "exec sleep infinity",
        ]
        command = ["sh", "-ec", "\n".join(script)]
        if systemd:
            enter = 'echo 0 >"$0/cgroup.procs"; exec unshare --cgroup "$@"'
            command = ["sh", "-ec", enter, network.stack.enter_context(_control_group()), *command]
        apart = "setpriv --pdeathsig KILL unshare --net --mount --pid --uts --ipc --fork --kill-child".split()  # noqa: SIM905
        with self.log.open("ab") as log:
            self._first = subprocess.Popen(
                [*apart, *command],
                cwd=tempfile.mkdtemp(dir=network.folder),
                env={"PATH": PATH},
                umask=0o022,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
            )
        network.stack.callback(self.close)
        self.pid = int(self._first.stdout.readline() or 0)
        assert self.pid, self.log.read_text()
        if systemd:
            until(self.file("/run/systemd/private").exists, what=f"systemd on {name}")

    def close(self):
        """End every process of this host."""
        if self._first.poll() is None:
            os.kill(getattr(self, "pid", 0) or self._first.pid, signal.SIGKILL)
        for process in (*self.started, self._first):
            process.wait()
        self._first.stdout.close()

    def file(self, path):
        """One of the host's files, as this process can reach it."""
        return Path(f"/proc/{self.pid}/root{path}")

    def run(self, command, env=None, check=True, timeout=150):
        """Run a list of words or a shell script to its end."""
        done = subprocess.run(self._inside(command, env), capture_output=True, text=True, timeout=timeout)
        assert not (check and done.returncode), f"{self.name}: {command}\n{done.stdout}{done.stderr}"
        return done

    def start(self, command, env=None):
        """Start a command that writes to `self.log`."""
        with self.log.open("ab") as log:
            self.started.append(subprocess.Popen(self._inside(command, env), stdout=log, stderr=log))
        return self.started[-1]

    def accept_no_connections(self, but=""):
        """A firewall that drops what comes in unasked, and sends no refusal."""
        self.firewall(
            "chain in { type filter hook input priority 0; policy drop; iif lo accept; "
            f"ct state established accept; icmpv6 type 135-136 accept; {but}\n}}"
        )

    @contextlib.contextmanager
    def cut_off(self):
        """Every packet to or from this host is lost."""
        self.firewall(
            "chain in { type filter hook input priority 0; iif eth0 drop; }\n"
            "chain out { type filter hook output priority 0; oif eth0 drop; }",
            "cut",
        )
        yield
        self.run("nft delete table inet cut")

    @contextlib.contextmanager
    def frozen(self):
        """Every process that `start` began is stopped. Its kernel still answers."""
        ours = [child for process in self.started for child in psutil.Process(process.pid).children(True)]
        for process in ours:
            process.suspend()
        yield
        for process in [*ours, *(psutil.Process(process.pid) for process in self.started)]:
            process.resume()  # nsenter stops itself along with its child

    def firewall(self, chains, table="site"):
        self.run([program("nft"), f"table inet {table} {{\n{chains}\n}}"])

    def _inside(self, command, env):
        words = ["bash", "-ec", command] if isinstance(command, str) else map(str, command)
        env = [f"{name}={value}" for name, value in {"PATH": PATH, "HOME": "/root", **(env or {})}.items()]
        return ["nsenter", "-t", str(self.pid), "-n", "-m", "-p", "-u", "-i", "env", "-i", *env, *words]


class Network(contextlib.AbstractContextManager):
    """Hosts on one bridge, with IPv4 addresses or with IPv6 ones alone. NAME.example.org is a host too."""

    def __init__(self, folder, ipv6=False):
        if os.geteuid():
            absent("network namespaces need root")
        program("ip")
        self.folder, self.ipv6, self.stack, self.hosts = folder, ipv6, contextlib.ExitStack(), {}
        self.names = folder / "hosts"
        self.names.write_text("127.0.0.1 localhost\n")
        self.switch = Host(self, "switch", [("/dev/net/tun", "/dev/net/tun", "rw")])
        self.switch.run("ip link add lan up type bridge mcast_snooping 0")

    def __exit__(self, *exception):
        self.stack.close()

    def host(self, name, *mounts, **options):
        host = self.hosts[name] = Host(self, name, mounts, **options)
        host.port = f"port{len(self.hosts)}"
        host.address = ("2001:db8::" if self.ipv6 else "192.0.2.") + str(len(self.hosts))
        wire = ["link", "add", host.port, "netns", self.switch.pid, "type", "veth"]
        subprocess.run(
            [
                "nsenter",
                "-t",
                str(host.pid),
                "-n",
                "ip",
                *map(str, wire),
                "peer",
                "eth0",
                "netns",
                str(host.pid),
            ],
            check=True,
        )
        self.switch.run(f"ip link set {host.port} master lan up")
        host.run(
            f"ip address add {host.address}/{'64 nodad' if self.ipv6 else 24} dev eth0; ip link set eth0 up"
        )
        with self.names.open("a") as names:
            names.write(f"{host.address} {name}.example.org {name}\n")
        return host

    def throttle(self, host, kbit, queue=2):
        """Slow a host's link both ways, behind a queue of so many seconds.

        The queues are in the switch. In the host, its kernel would see them fill, and hold TCP back.
        """
        port = host.port
        shape = f"root tbf rate {kbit}kbit burst 4kb latency {queue}s"
        self.switch.run(f"""
            ip link add {port}a type veth peer name {port}b; ip link add {port}lan up type bridge
            ip link set {port} master {port}lan; ip link set {port}a master {port}lan up
            ip link set {port}b master lan up
            for end in a b; do {program("tc")} qdisc add dev {port}$end {shape}; done
        """)

    def unthrottle(self, host):
        self.switch.run(f"for end in a b; do tc qdisc delete dev {host.port}$end root; done")

    def delay(self, host, milliseconds):
        """Hold up every frame to or from a host. It goes through VDE, as not every kernel has netem."""
        port = host.port
        self.switch.run(f"""
            for end in a b; do ip tuntap add {port}$end mode tap; done
            ip link add {port}lan up type bridge
            ip link set {port} master {port}lan; ip link set {port}a master {port}lan up
            ip link set {port}b master lan up
            {program("vde_switch")} --daemon --hub --tap {port}a --sock /run/{port} </dev/null >/dev/null 2>&1
        """)
        wire = f"{program('wirefilter')} -v /run/{port}:tap://{port}b -d {milliseconds}"
        self.switch.start(f"sleep infinity | {wire}")


def start_hospitals(network, dial_only=()):
    return start_sites(network, hospitals(), dial_only)


def start_sites(network, files, dial_only=(), rules=()):
    """An orchestrator on `hub`, and a host for each site. Returns a way to run an operator's command."""
    authority, wildcard = Authority.create(), "[::]" if network.ipv6 else "0.0.0.0"
    reach = ["--orchestrator", "hub:7400"]

    def issue(host, name, role):
        host.file(f"/root/{name}.pem").write_bytes(authority.issue(name, role, 365))
        return ["--identity", f"/root/{name}.pem"]

    hub = network.host("hub", *CHECKOUT)
    options = [*issue(hub, "hub", "orchestrator"), "--listen", f"{wildcard}:7400", "--state", "/root/state"]
    hub.start([*GRADMESH, "orchestrator", *options])
    for name, rows in files.items():
        site = network.host(name, *CHECKOUT, (rows, "/root/rows.csv", "ro"))
        options = [*issue(site, name, "agent"), *reach, "--data", "/root/rows.csv", "--state", "/root/state"]
        listen = ["--dial-only"] if name in dial_only else ["--listen", f"{wildcard}:7401"]
        site.start([*GRADMESH, "agent", *options, *listen, *rules])
    alice = [*issue(hub, "alice", "operator"), *reach]

    def operate(*arguments, at=hub, timeout=150):
        if not at.file("/root/alice.pem").exists():
            shutil.copy(hub.file("/root/alice.pem"), at.file("/root"))
        return at.run([*GRADMESH, *arguments, *alice], check=False, timeout=timeout)

    until(lambda: hub.log.read_text().count(" joined") >= len(files), what="the sites")
    return operate


@contextlib.contextmanager
def _control_group():
    """A new control group below our own, for a systemd to manage."""
    found = subprocess.run(["findmnt", "-nfo", "TARGET", "-t", "cgroup2"], capture_output=True, text=True)
    ours = Path("/proc/self/cgroup").read_text().rpartition("0::")[2].strip()
    group = Path(f"{found.stdout.strip() or absent('systemd needs cgroup2')}{ours}", secrets.token_hex(8))
    group.mkdir()
    try:
        yield group
    finally:
        until(lambda: "populated 0" in (group / "cgroup.events").read_text())
        for folder, _, _ in os.walk(group, topdown=False):
            os.rmdir(folder)


def lend_dependencies(prefix):
    """Prepare a folder to become /opt/gradmesh, so that pip can install gradmesh there with no network.

    It finds this environment's packages already in place, except for gradmesh itself. Returns pip's settings.
    """
    lent, own = prefix / "lent", Path(sysconfig.get_path("purelib", "venv", {"base": str(prefix)}))
    for folder in (lent, own):
        folder.mkdir(parents=True)
    for entry in PACKAGES.iterdir():
        if "gradmesh" not in entry.name and entry.name.partition("-")[0] != "pip":
            (lent / entry.name).symlink_to(f"/opt/packages/{entry.name}")
    (own / "lent.pth").write_text("/opt/gradmesh/lent\n")
    # pip reads this "0" as "no build isolation"
    return {"PYTHONPATH": "/opt/gradmesh/lent", "PIP_NO_INDEX": "1", "PIP_NO_BUILD_ISOLATION": "0"}
