"""Models: one codec for each API, over one transport and one retry policy."""

from tasuki.models.hosts import default_model
from tasuki.models.model import Model
from tasuki.models.profiles import Profile
from tasuki.models.settings import ModelSettings, Price

__all__ = ["Model", "ModelSettings", "Price", "Profile", "default_model"]
