"""Users' data in and out: arrays, tables and files. See docs/files.md."""

from .arrays import as_numbers
from .labelled import Labelled, read_features, read_labelled
from .series import Series, read_inputs, read_series
from .table import Origin
from .writing import check_output, write_columns

__all__ = ["Labelled", "Origin", "Series", "as_numbers", "check_output", "write_columns"]
__all__ += ["read_features", "read_inputs", "read_labelled", "read_series"]
