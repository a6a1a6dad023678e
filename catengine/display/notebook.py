"""Figures as a notebook shows them."""

import base64
import html
from typing import Any


class Figures(dict[str, Any]):
    """Matplotlib figures by name. A notebook shows them all."""

    def _repr_html_(self) -> str:
        from catengine.display.plotting import rendered

        pictures = []
        for name, figure in self.items():
            data = base64.b64encode(rendered(figure)).decode()
            pictures.append(f'<p><img alt="{html.escape(name)}" src="data:image/svg+xml;base64,{data}"></p>')
        return "".join(pictures)
