"""The `repr` and the notebook display that result classes share."""

import dataclasses
import reprlib
from typing import Any

import numpy as np

#: An array with more elements is shown by its dtype and shape.
_MAX_SHOWN_ELEMENTS = 6


class Result:
    """Base of the result dataclasses, which must set ``repr=False`` to inherit `__repr__`."""

    def _format_value(self, value: Any) -> str:
        if isinstance(value, np.ndarray) and (value.size > _MAX_SHOWN_ELEMENTS or value.ndim > 1):
            return f"<{value.dtype} array of shape {value.shape}>"
        if isinstance(value, np.ndarray):
            return np.array_repr(value, max_line_width=1000)
        return reprlib.repr(value) if isinstance(value, tuple) else repr(value)

    def _format_fields(self, brief: bool) -> list[tuple[str, str]]:
        """Return the public fields that are not None as (name, text), with `status` first."""
        fields = dataclasses.fields(self)  # type: ignore[arg-type]
        return [
            (field.name, self._format_value(value))
            for field in sorted(fields, key=lambda field: field.name != "status")
            if (field.repr or not brief)
            and not field.name.startswith("_")
            and (value := getattr(self, field.name)) is not None
        ]

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={text}" for name, text in self._format_fields(brief=True))
        return f"{type(self).__name__}({fields})"

    def _repr_html_(self) -> str:
        from html import escape

        rows = "".join(
            f'<tr><th style="text-align: left">{name}</th>'
            f'<td style="text-align: left"><code>{escape(text)}</code></td></tr>'
            for name, text in self._format_fields(brief=False)
        )
        return f"<table><caption><b>{type(self).__name__}</b></caption>{rows}</table>"
