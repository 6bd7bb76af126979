"""Keeps ROS 2 on this host, unless the user has named a network or some peers.

ROS's own LOCALHOST range is not enough: such a node still listens on every interface, and answers
anyone who names it as a peer. So the middleware is told which interfaces it may use.
"""

import atexit
import fcntl
import os
import re
import socket
import struct
import tempfile
from collections.abc import MutableMapping
from dataclasses import dataclass
from pathlib import Path

from realward_hardware.errors import InputError, suggest

NETWORK, PEERS = "REALWARD_NETWORK", "REALWARD_PEERS"
HOST, ANY = "host", "any"
LOOPBACK, MULTICAST = "127.0.0.1", "239.255.0.1"
MAX_PROCESSES = 64  # with a ROS 2 node, on one host and in one domain
SEGMENT_BYTES = 32 << 20  # Fast DDS's usual half a megabyte cannot hold one camera frame
SOCKET_BYTES, SOCKET_LIMIT = 4 << 20, Path("/proc/sys/net/core/rmem_max")
LEASE_SECONDS = 5  # after which a killed node is forgotten, and no longer counts as a rival
PROFILE = "FASTDDS_DEFAULT_PROFILES_FILE"
OLDER_PROFILE = "FASTRTPS_DEFAULT_PROFILES_FILE"  # before Kilted, which warns of it
_OVERRULING = (
    *("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER", "ROS_SUPER_CLIENT", "ROS_LOCALHOST_ONLY"),
    *("FASTDDS_BUILTIN_TRANSPORTS", "FASTDDS_ENVIRONMENT_FILE", "ROS2_EASY_MODE", OLDER_PROFILE),
)
_SIOCGIFADDR = 0x8915


@dataclass(frozen=True)
class Reach:
    """Whom a node may talk to. Addresses are IPv4; with none of its own, it uses all."""

    description: str
    addresses: tuple[str, ...] = (LOOPBACK,)
    peers: tuple[str, ...] = (LOOPBACK,)


THIS_HOST = Reach("this host only")


def reach_of(environment: MutableMapping[str, str]) -> Reach:
    """Return the reach of the network and the peers that the environment names.

    ROS_AUTOMATIC_DISCOVERY_RANGE does not count, since sourcing ROS 2 sets it to SUBNET.
    """
    network = environment.get(NETWORK) or HOST
    named = environment.get(PEERS) or environment.get("ROS_STATIC_PEERS", "")
    peers = [_resolved(name) for name in re.split(r"[\s,;]+", named) if name]
    if network == ANY or (network == HOST and environment.get("ROS_DISCOVERY_SERVER")):
        return Reach("anywhere that your own ROS 2 settings allow", (), tuple(peers))
    middleware = environment.get("RMW_IMPLEMENTATION") or "rmw_fastrtps_cpp"
    if not re.search("fastrtps|cyclonedds", middleware):
        raise InputError(
            f"{middleware} cannot be kept to this host from here. Confine it by its own settings, "
            f"and launch with network:={ANY}."
        )
    if network == HOST and not peers:
        return THIS_HOST
    addresses, names = [LOOPBACK, *map(_facing, peers)], ["this host", *peers]
    if network != HOST:
        addresses.append(_address_of(network))
        peers.append(MULTICAST)
        names.append(f"everyone on {network}")
    return Reach(", ".join(names), tuple(dict.fromkeys(addresses)), (LOOPBACK, *peers))


def apply(reach: Reach, profile: Path, shared_memory: bool = True) -> None:
    """Sets this process's environment, and writes the Fast DDS `profile` that it names."""
    environment = os.environ
    if not reach.addresses:
        if reach.peers:
            environment["ROS_STATIC_PEERS"] = ";".join(reach.peers)
        if not (environment.get(PROFILE) or environment.get(OLDER_PROFILE)):
            _use_profile(profile, reach, shared_memory)
        return
    for name in _OVERRULING:
        environment.pop(name, None)
    _use_profile(profile, reach, shared_memory)
    environment["SKIP_DEFAULT_XML_FILE"] = "1"  # one in the working folder would overrule ours
    environment["CYCLONEDDS_URI"] = cyclone_config(reach)
    environment["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "SYSTEM_DEFAULT"  # that is, as these two say


def confine(shared_memory: bool = True) -> Reach:
    """Limit this process to its environment's reach. Call it before `rclpy.init`.

    With `shared_memory`, a writer can be held up by a reader that has stopped.
    """
    reach = reach_of(os.environ)
    descriptor, name = tempfile.mkstemp(prefix="realward-dds-", suffix=".xml")
    os.close(descriptor)
    atexit.register(Path(name).unlink, missing_ok=True)
    apply(reach, Path(name), shared_memory)
    return reach


def _use_profile(path: Path, reach: Reach, shared_memory: bool) -> None:
    """Sockets with room for a frame carry any camera's. Shared memory needs its profile too."""
    room = min(int(SOCKET_LIMIT.read_text()), SOCKET_BYTES) if SOCKET_LIMIT.exists() else 0
    path.write_text(fast_dds_profile(reach, shared_memory and room < SOCKET_BYTES, room), "utf-8")
    os.environ[PROFILE] = str(path)
    if os.environ.get("ROS_DISTRO", "kilted") < "kilted":
        os.environ[OLDER_PROFILE] = str(path)


def fast_dds_profile(reach: Reach, shared_memory: bool, socket_bytes: int) -> str:
    """The XML that holds Fast DDS to `reach`. With no `socket_bytes`, sockets are as usual."""

    def locators(tag: str, addresses: tuple[str, ...]) -> str:
        each = (f"<locator><udpv4><address>{a}</address></udpv4></locator>" for a in addresses)
        return f"<{tag}>{''.join(each)}</{tag}>"

    allowed = places = ""
    if reach.addresses:
        # A remote node that is offered the loopback address may prefer it. Local ones still use it.
        announced = reach.addresses[1:] or reach.addresses
        places = locators("initialPeersList", reach.peers)
        places += locators("metatrafficUnicastLocatorList", announced)
        if multicast := MULTICAST in reach.peers:
            places += locators("metatrafficMulticastLocatorList", (MULTICAST,))
        # Named peers need no such list, and with one, Fast DDS ignores a peer of equal machine-id.
        if multicast or announced == (LOOPBACK,):
            allowed = "".join(f"<address>{address}</address>" for address in reach.addresses)
            allowed = f"<interfaceWhiteList>{allowed}</interfaceWhiteList>"
    memory = "<transport_id>memory</transport_id>" if shared_memory else ""
    return f"""<?xml version="1.0" encoding="UTF-8"?>
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>udp</transport_id><type>UDPv4</type>{allowed}
      <receiveBufferSize>{socket_bytes}</receiveBufferSize>
      <maxInitialPeersRange>{MAX_PROCESSES}</maxInitialPeersRange>
    </transport_descriptor>
    <transport_descriptor>
      <transport_id>memory</transport_id><type>SHM</type>
      <segment_size>{SEGMENT_BYTES}</segment_size>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="realward" is_default_profile="true"><rtps>
    <userTransports><transport_id>udp</transport_id>{memory}</userTransports>
    <useBuiltinTransports>false</useBuiltinTransports>
    <builtin>
      {places}
      <discovery_config>
        <leaseDuration><sec>{LEASE_SECONDS}</sec></leaseDuration>
        <leaseAnnouncement><sec>1</sec></leaseAnnouncement>
      </discovery_config>
    </builtin>
  </rtps></participant>
</profiles>
"""


def cyclone_config(reach: Reach) -> str:
    """Return the text of CYCLONEDDS_URI that holds Cyclone DDS to `reach`."""
    interfaces = "".join(f'<NetworkInterface address="{a}"/>' for a in reach.addresses)
    peers = "".join(f'<Peer Address="{a}"/>' for a in reach.peers if a != MULTICAST)
    return (
        f"<CycloneDDS><Domain><General><Interfaces>{interfaces}</Interfaces>"
        f"<AllowMulticast>{'spdp' if MULTICAST in reach.peers else 'false'}</AllowMulticast>"
        f"</General><Discovery><ParticipantIndex>auto</ParticipantIndex>"
        f"<MaxAutoParticipantIndex>{MAX_PROCESSES}</MaxAutoParticipantIndex>"
        f"<Peers>{peers}</Peers></Discovery></Domain></CycloneDDS>"
    )


def _resolved(peer: str) -> str:
    try:
        return socket.gethostbyname(peer)
    except (OSError, UnicodeError):
        raise InputError(f"The peer {peer!r} is no IPv4 address or known host name.") from None


def _facing(peer: str) -> str:
    """This host's address on the way to `peer`. Connecting a datagram socket sends nothing."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        try:
            probe.connect((peer, 9))
        except OSError as error:
            raise InputError(f"There is no way to the peer {peer}: {error}.") from None
        return str(probe.getsockname()[0])


def _address_of(interface: str) -> str:
    names = [name for _, name in socket.if_nameindex()]
    if interface not in names:
        advice = suggest(interface, [HOST, ANY, *names])
        raise InputError(f"The network {interface!r} is no interface of this host. {advice}")
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        try:
            answer = fcntl.ioctl(probe, _SIOCGIFADDR, struct.pack("256s", interface.encode()))
        except OSError:
            raise InputError(f"The interface {interface} has no IPv4 address.") from None
    return socket.inet_ntoa(answer[20:24])
