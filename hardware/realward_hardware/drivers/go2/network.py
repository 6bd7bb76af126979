"""Joins a DDS domain on one named network interface, and on no other."""

import functools
import os
import socket
from pathlib import Path
from typing import Any
from xml.sax.saxutils import quoteattr

from cyclonedds.core import DDSException
from cyclonedds.domain import Domain, DomainParticipant
from cyclonedds.pub import DataWriter
from cyclonedds.qos import Policy, Qos
from cyclonedds.sub import DataReader
from cyclonedds.topic import Topic

from realward_hardware.errors import InputError, suggest

LOOPBACK = "lo"
ROBOT_DOMAIN, TWIN_DOMAIN, MAX_DOMAIN = 0, 1, 232
_CONFIG = """<CycloneDDS><Domain Id="any">
  <General><Interfaces><NetworkInterface name={name}/></Interfaces>{multicast}</General>{discovery}
</Domain></CycloneDDS>"""
_NO_MULTICAST = "<AllowMulticast>false</AllowMulticast>"
_LOCAL_PEERS = """<Discovery><ParticipantIndex>auto</ParticipantIndex>
  <Peers><Peer Address="127.0.0.1"/></Peers></Discovery>"""
_CDR = Policy.DataRepresentation(use_cdrv0_representation=True)


@functools.cache  # Cyclone configures a domain once in a process
def _domain(interface: str, number: int) -> Domain:
    multicast, discovery = (_NO_MULTICAST, _LOCAL_PEERS) if interface == LOOPBACK else ("", "")
    config = _CONFIG.format(name=quoteattr(interface), multicast=multicast, discovery=discovery)
    before = _sockets()
    domain = Domain(number, config)
    for descriptor, _ in _sockets() - before:
        _listen_only_on(interface, descriptor)
    return domain


def _sockets() -> set[tuple[int, str]]:
    """This process's sockets, each as its descriptor and its inode."""
    links = {(int(path.name), os.path.realpath(path)) for path in Path("/proc/self/fd").iterdir()}
    return {(descriptor, link) for descriptor, link in links if "socket:" in link}


def _listen_only_on(interface: str, descriptor: int) -> None:
    """Cyclone sends on one interface, but listens on all, and has no setting for that."""
    with socket.socket(fileno=os.dup(descriptor)) as made:
        if (made.family, made.type) != (socket.AF_INET, socket.SOCK_DGRAM):
            return
        try:
            made.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, interface.encode())
        except PermissionError:
            raise InputError(
                f"Keeping DDS on {interface} alone needs Linux 5.7, or else CAP_NET_RAW."
            ) from None


class Network:
    """A DDS domain on one interface. Best-effort readers and reliable writers match any peer."""

    def __init__(self, interface: str, domain: int) -> None:
        names = [name for _, name in socket.if_nameindex()]
        if interface not in names:
            advice = suggest(interface, names)
            raise InputError(f"There is no network interface {interface!r}. {advice}")
        if not 0 <= domain <= MAX_DOMAIN:
            raise InputError(f"The DDS domain is {domain}, but must be from 0 to {MAX_DOMAIN}.")
        try:
            _domain(interface, domain)
            self._participant = DomainParticipant(domain)
            self.address = f"twin {domain}" if interface == LOOPBACK else interface
        except DDSException as error:
            raise InputError(
                f"Cannot join DDS domain {domain} on {interface} ({error}). Check that the "
                "interface is up and has an address, and that ROS_DOMAIN_ID names another domain."
            ) from None

    def reader(self, topic: str, kind: Any, depth: int) -> Any:
        """Return a reader that keeps `depth` samples, and hears only other participants."""
        history, others = Policy.History.KeepLast(depth), Policy.IgnoreLocal.Participant
        qos = Qos(Policy.Reliability.BestEffort, history, others, _CDR)
        return DataReader(self._participant, Topic(self._participant, topic, kind), qos)

    def writer(self, topic: str, kind: Any, depth: int) -> Any:
        """Return a writer that keeps `depth` samples, and never waits."""
        # Keeping only the last samples, a write never waits for a reader that has gone.
        qos = Qos(Policy.Reliability.Reliable(0), Policy.History.KeepLast(depth), _CDR)
        return DataWriter(self._participant, Topic(self._participant, topic, kind), qos)


def arrivals(reader: Any, most: int) -> list[Any]:
    """The waiting samples, oldest first, without the notices of writers that have left."""
    return [sample for sample in reader.take(most) if sample.sample_info.valid_data]
