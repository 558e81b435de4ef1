"""A fitted filter as C sources that load it into a core, for streaming with no Python."""

from .c_sources import write_c_sources
from .image import StreamImage, stream_image

__all__ = ["StreamImage", "stream_image", "write_c_sources"]
