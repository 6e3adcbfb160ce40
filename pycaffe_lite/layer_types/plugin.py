"""Layer types from outside the package."""

from collections.abc import Callable
from typing import TypeVar

from pycaffe_lite.core import Blobs, NetError, Role, register
from pycaffe_lite.core.layer import roles_by_name
from pycaffe_lite.layer_types.python import Python, UserLayer
from pycaffe_lite.schema.plugin_blocks import PLUGIN_BLOCKS, read_settings

UserClass = TypeVar("UserClass", bound=type[UserLayer])


class Plugin(Python):
    """Runs a UserLayer that has a type of its own, so that no prototxt names its module."""

    user_class: type[UserLayer]

    @property
    def roles(self) -> Role:  # type: ignore[override]
        # The nets of a fork give its losses no loss_weight, as with Caffe's own.
        loss = Role.LOSS if self.type.endswith("Loss") else Role.NONE
        return Role.USER_CODE | loss | roles_by_name(self.spec, self.type)

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        settings = read_settings(self.spec, self.settings_field)
        self._start(self.user_class, bottom, top, type=self.type, settings=settings)


def register_layer(type_name: str, *, settings: str = "") -> Callable[[UserClass], UserClass]:
    """Makes a subclass of `caffe.Layer` a layer type. `settings` names its block in a prototxt."""
    if not isinstance(type_name, str):
        raise NetError('register_layer needs the type\'s name, as in @register_layer("Gain")')
    if settings and not (settings.isidentifier() and settings.endswith("_param")):
        raise NetError(f"a settings block needs a name like gain_param, not '{settings}'")

    def add(cls: UserClass) -> UserClass:
        if not (isinstance(cls, type) and issubclass(cls, UserLayer)):
            raise NetError(f"{cls} is not a subclass of caffe.Layer")
        members = {"user_class": cls, "settings_field": settings, "__module__": cls.__module__}
        register(type_name)(type(type_name, (Plugin,), members))
        if settings:
            PLUGIN_BLOCKS[type_name] = settings
        return cls

    return add
