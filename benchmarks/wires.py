"""A hub and eight sites in network namespaces, each behind a 100 Mbit link, 40 ms from every other."""

import json
import os
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests" / "helpers"))

from benchmarks.harness import GRADMESH, HERE
from federation import until
from gradmesh.local.cores import BLAS_THREADS
from gradmesh_proto.security.authority import Authority
from namespaces import CHECKOUT, Network

ROUND_TRIP_MS = 40
THROTTLE = "tbf rate 100mbit burst 32k latency 100ms"
NO_THROTTLE = "pfifo limit 10000"
ROUTER = "192.0.2.254"
ROUTER_HARDWARE = (
    "02:00:00:00:00:01"  # known to all, as the router would send their ARP requests to the tunnel
)
ENVIRONMENT = {
    **dict.fromkeys(BLAS_THREADS, "1"),
    "PYTHONPATH": os.pathsep.join(filter(None, [str(HERE.parent), os.environ.get("PYTHONPATH")])),
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "GLOO_SOCKET_IFNAME": "eth0",
}

# Answers a question mark, and takes in everything else.
ECHO = """
import socket
connection, _ = socket.create_server(("", 7)).accept()
while block := connection.recv(1 << 20):
    if block == b"?":
        connection.send(b"!")
"""
PROBE = """
import json, socket, statistics, sys, time
connection = socket.create_connection((sys.argv[1], 7))
def timed(message):
    began = time.monotonic()
    connection.sendall(message)
    if message != b"?":
        connection.shutdown(socket.SHUT_WR)
    connection.recv(1)
    return time.monotonic() - began
trip = statistics.median(timed(b"?") for _ in range(15))
print(json.dumps({"round_trip_ms": 1000 * trip, "mbit": 8 * 40 / timed(bytes(40_000_000))}))
"""


class SlowNetwork(Network):
    """Every packet crosses its sender's throttle, half the round trip, and its receiver's throttle."""

    def __init__(self, folder, mounts, sites, throttle_hub=True):
        super().__init__(folder)
        self._delay_all()
        self.hub = self._machine("hub", mounts, THROTTLE if throttle_hub else NO_THROTTLE)
        self.sites = [self._machine(f"site{site}", mounts, THROTTLE) for site in range(sites)]

    def set_links(self, latency, bandwidth):
        """Give each site its own seconds one way, and its own bits a second."""
        self.switch.run("kill $(cat /run/delay.pid)")
        self._delay.wait()
        delays = (f"{site.address}={1000 * s}" for site, s in zip(self.sites, latency, strict=True))
        self._start_delay(0, *delays)
        for site, rate in zip(self.sites, bandwidth, strict=True):
            # A burst of more than a millisecond, or two packets, would let whole messages pass free.
            throttle = f"tbf rate {rate:.0f}bit burst {max(rate / 8000, 3028):.0f} limit 1m"
            site.run(f"tc qdisc replace dev eth0 root {throttle}")
            self.switch.run(f"tc qdisc replace dev {site.port} root {throttle}")

    def start_federation(self, agents):
        """`agents` has each site's name, options and variables. Returns an operator's options, on the hub."""
        authority = Authority.create()
        reach = ["--orchestrator", "hub:7400"]

        def service(host, name, role, port):
            host.file(f"/root/{name}.pem").write_bytes(authority.issue(name, role, 365))
            own = ["--listen", f"0.0.0.0:{port}", "--state", "/root/state"] if port else []
            return ["--identity", f"/root/{name}.pem", *own]

        self.hub.start(
            [*GRADMESH, "orchestrator", *service(self.hub, "hub", "orchestrator", 7400)], ENVIRONMENT
        )
        wait_for_port(self.hub, 7400)
        for site, (name, options, variables) in zip(self.sites, agents, strict=True):
            command = [*GRADMESH, "agent", *service(site, name, "agent", 7401), *options, *reach]
            site.start(command, ENVIRONMENT | variables)
        until(lambda: self.hub.log.read_text().count(" joined") >= len(self.sites), 900, what="the sites")
        return [*service(self.hub, "alice", "operator", None), *reach]

    def bytes_sent(self):
        """By all machines together so far, with headers, acknowledgements and repeats."""
        queues = (host.run("tc -s -j qdisc show dev eth0").stdout for host in self.hosts.values())
        return sum(json.loads(queue)[0]["bytes"] for queue in queues)

    def measure(self):
        """The round trip between two sites, and the speed of one TCP stream of 40 MB from a cold start."""
        receiver, sender = self.sites[:2]
        receiver.start(["python3", "-c", ECHO])
        wait_for_port(receiver, 7)
        return json.loads(sender.run(["python3", "-c", PROBE, receiver.address]).stdout)

    def _delay_all(self):
        """The switch becomes a router, which passes all that comes in through delay.py."""
        forward = "echo 1 >/proc/sys/net/ipv4/ip_forward"  # inside, /proc/sys is read-only
        subprocess.run(["nsenter", "-t", str(self.switch.pid), "-n", "sh", "-c", forward], check=True)
        self.switch.run(f"""
            ip link set lan address {ROUTER_HARDWARE}; ip address add {ROUTER}/24 dev lan
            ip tuntap add delay mode tun; ip link set delay txqueuelen 10000 up
            ip route add default dev delay table 1; ip rule add iif lan table 1
        """)
        self._start_delay(ROUND_TRIP_MS / 2)

    def _start_delay(self, *arguments):
        program = Path(__file__).with_name("delay.py").read_text()
        script = 'echo $$ >/run/delay.pid; exec python3 -c "$@"'
        self._delay = self.switch.start(["sh", "-c", script, "-", program, *arguments])

    def _machine(self, name, mounts, queue):
        host = self.host(name, *CHECKOUT, *mounts)
        host.run(f"""
            ip route replace 192.0.2.0/24 via {ROUTER} dev eth0 onlink
            ip neighbour replace {ROUTER} lladdr {ROUTER_HARDWARE} dev eth0
            tc qdisc add dev eth0 root {queue}
        """)
        self.switch.run(f"tc qdisc add dev {host.port} root {queue}")
        return host


def wait_for_port(host, port):
    until(lambda: host.run(f"ss -Hltn sport = {port}").stdout, 600, what=f"port {port} on {host.name}")
