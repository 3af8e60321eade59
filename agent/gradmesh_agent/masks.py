"""Masks that hide each site's part of a sum, and cancel in the total.

The sites stand in a ring in name order, and each pair of neighbours agrees on a key. In every sum the earlier
name adds the pair's stream and the later one subtracts it:

    sent_i = words_i + Σ_j sign(i, j) · stream_ij        Σ_i sent_i = Σ_i words_i

With three or more sites, a site has two streams and nobody else knows both. Take any one party out of the
ring and the rest are still a chain, so all that it can unmask is their total. A site's two partners together
can unmask it. In gossip the same holds among the senders of each listener, with a stream for that listener.
"""

import hashlib
import json
from collections.abc import Collection

import numpy as np
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher, CipherContext, algorithms, modes
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from gradmesh_agent import fixed
from gradmesh_agent.shares import Keystream
from gradmesh_core.arrays import Array
from gradmesh_core.errors import NetworkError
from gradmesh_core.graphs.mesh import ring_partners
from gradmesh_proto.security.identity import Identity

Offer = tuple[bytes, bytes, bytes]  # public key, certificate, signature
GOSSIP = 1 << 63  # a stream's number is this plus the listener's index or, below it, the count of sums so far


class Masker:
    """One site's masks for one epoch of a job. Nothing here is ever stored, so no restart repeats a mask."""

    def __init__(
        self, identity: Identity, job: str, epoch: int, names: list[str], others: Collection[str] = ()
    ) -> None:
        """`others` are its partners in gossip."""
        if identity.name not in names or len(set(names)) != len(names):
            raise NetworkError(f"the job must name each site once, {identity.name} among them")
        self._identity = identity
        self._sum_partners = ring_partners(names, identity.name)
        self._partners = sorted({*self._sum_partners, *others} - {identity.name})
        terms = json.dumps(["gradmesh masks 1", job, epoch, sorted(names)])
        self._terms = hashlib.sha256(terms.encode()).digest()
        key = X25519PrivateKey.generate()
        self._key: X25519PrivateKey | None = key
        self._keys: dict[str, bytes] = {}
        self._streams: dict[str, CipherContext] = {}  # for sums
        self._gossip_streams: set[tuple[str, int]] = set()  # given out so far
        self._count = 0
        public = key.public_key().public_bytes_raw()
        self.offer: Offer = (public, identity.certificate, identity.sign(self._terms + public))

    def accept(self, offers: list[Offer], revoked: frozenset[int]) -> None:
        """Agree on a key with each partner. The offers may come in any order, by way of anyone; but once."""
        key = self._key
        self._key = None
        if key is None:
            raise NetworkError(f"{self._identity.name} was offered mask keys twice in one epoch")
        keys = {}
        for offer in offers:
            name = self._author(offer, revoked)
            if name in keys:
                raise NetworkError(f"{name} offered {self._identity.name} two mask keys")
            keys[name] = self._shared_key(key, name, offer[0])
        if missing := [name for name in self._partners if name not in keys]:
            raise NetworkError(f"{self._identity.name} has no mask key from {' or '.join(missing)}")
        self._keys = keys
        self._streams = {name: _stream(keys[name], bytes(8)) for name in self._sum_partners}

    def gossip_stream(self, partner: str, listener: int) -> tuple[int, Keystream]:
        """The sign and the stream that this site and `partner` use in all that they send to `listener`."""
        if (partner, listener) in self._gossip_streams:
            raise NetworkError(f"{self._identity.name} was told to use one mask twice")
        self._gossip_streams.add((partner, listener))
        stream = _stream(self._keys[partner], (GOSSIP + listener).to_bytes(8, "big"))
        return 1 if self._identity.name < partner else -1, lambda size: stream.update(bytes(size))

    def mask(self, words: Array) -> None:
        """Mask fixed-point `words` in place."""
        for adds, stream in self._next_streams():
            apply = fixed.add if adds else fixed.subtract
            for part in fixed.chunks(words):
                chunk = words[part]
                apply(chunk, fixed.from_bytes(stream.update(bytes(chunk.nbytes)), words.shape[1]))

    def mask_integers(self, words: Array) -> None:
        """Mask a vector in place, modulo the range of its type."""
        for adds, stream in self._next_streams():
            apply = np.add if adds else np.subtract
            apply(words, np.frombuffer(stream.update(bytes(words.nbytes)), words.dtype), out=words)

    def _next_streams(self) -> list[tuple[bool, CipherContext]]:
        """Each with whether to add it. Every site must call this equally often: the n-th calls cancel."""
        if len(self._keys) != len(self._partners):
            raise RuntimeError("nothing can be masked before the partners' keys are accepted")
        self._count += 1
        for stream in self._streams.values():
            stream.reset_nonce(self._count.to_bytes(8, "big") + bytes(8))
        return [(self._identity.name < name, stream) for name, stream in self._streams.items()]

    def _author(self, offer: Offer, revoked: frozenset[int]) -> str:
        """The partner that made this offer for this very job, epoch and list of sites."""
        public, certificate, signature = offer
        try:
            author = self._identity.verify(certificate, self._terms + public, signature)
        except NetworkError as error:
            raise NetworkError(f"{self._identity.name} refused a mask key: {error}") from error
        if author.role != "agent":
            fault = f"has the role {author.role}, not agent"
        elif author.serial in revoked:
            fault = "has a revoked certificate"
        elif author.name not in self._partners:
            fault = "is not its partner in this job"
        else:
            return author.name
        raise NetworkError(f"{self._identity.name} refused a mask key: {author.name} {fault}")

    def _shared_key(self, key: X25519PrivateKey, name: str, public: bytes) -> bytes:
        try:
            secret = key.exchange(X25519PublicKey.from_public_bytes(public))
        except ValueError as error:
            raise NetworkError(f"{name} offered {self._identity.name} an unusable mask key") from error
        pair = json.dumps(sorted([(name, public.hex()), (self._identity.name, self.offer[0].hex())]))
        return HKDF(hashes.SHA256(), 32, salt=self._terms, info=pair.encode()).derive(secret)


def _stream(key: bytes, number: bytes) -> CipherContext:
    """The counter's high half is the stream's number, and its low half counts blocks."""
    return Cipher(algorithms.AES(key), modes.CTR(number + bytes(8))).encryptor()
