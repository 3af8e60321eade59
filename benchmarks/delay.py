"""Hand every packet that is routed to the tunnel `delay` back to it, some milliseconds later.

Not every kernel has netem. VDE, which the tests use, copies each 1,500-byte frame four times, and would be
the limit with eight links full. This takes TCP's packets before they are cut into frames.

The arguments are the milliseconds, and then ADDRESS=MILLISECONDS for hosts that have a delay of their own.
A packet takes the longer delay of its two ends.
"""

import fcntl
import heapq
import os
import select
import socket
import struct
import sys
import time

# From linux/if_tun.h.
TUNSETIFF = 0x400454CA
TUNSETOFFLOAD = 0x400454D0
IFF_TUN = 0x0001
IFF_NO_PI = 0x1000
IFF_VNET_HDR = 0x4000
TUN_F_CSUM = 0x01
TUN_F_TSO4 = 0x02
# The IPv4 header follows the 10 bytes of the tunnel's own.
SOURCE = slice(22, 26)
DESTINATION = slice(26, 30)


def main():
    usual = float(sys.argv[1])
    own = {socket.inet_aton(host): float(ms) for host, ms in (item.split("=") for item in sys.argv[2:])}
    tunnel = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(tunnel, TUNSETIFF, struct.pack("16sH22x", b"delay", IFF_TUN | IFF_NO_PI | IFF_VNET_HDR))
    fcntl.ioctl(tunnel, TUNSETOFFLOAD, TUN_F_CSUM | TUN_F_TSO4)
    waiting = []
    while True:
        while waiting and waiting[0][0] <= time.monotonic():
            os.write(tunnel, heapq.heappop(waiting)[1])
        timeout = max(0, waiting[0][0] - time.monotonic()) if waiting else None
        if select.select([tunnel], [], [], timeout)[0]:
            packet = os.read(tunnel, 70_000)
            delay = max(own.get(packet[end], usual) for end in (SOURCE, DESTINATION)) / 1000
            heapq.heappush(waiting, (time.monotonic() + delay, packet))


if __name__ == "__main__":
    main()
