"""A batch written by hand to the device traits."""

from typing import Any

from worldwright.sources.adapters.base import Adapter


class DeviceTraits(Adapter):
    def recognises(self, env: object) -> bool:
        return hasattr(env, "STATE_SIZE")

    def adapt(self, env: Any) -> Any:
        from worldwright.sources.device_row import DeviceRow

        return DeviceRow(env)
