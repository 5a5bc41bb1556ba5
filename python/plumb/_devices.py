"""What plumb can run on."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from plumb import _core

DeviceKind: TypeAlias = Literal["cpu", "discrete-gpu", "integrated-gpu", "virtual-gpu", "software"]


@dataclass(frozen=True)
class Device:
    id: str
    """What `device` takes, such as "vulkan:0"."""
    name: str
    kind: DeviceKind
    driver: str
    memory_bytes: int
    """0 if it is not known."""
    obstacle: str
    """Why plumb cannot use it. Empty if it can."""


def devices() -> list[Device]:
    """The CPU, and then every Vulkan device. Without a driver, that is the CPU alone."""
    return [Device(*fields) for fields in _core.devices()]
