"""Python entry points whose defaults come from shipped files, which the layers below know nothing of."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from catengine.calibration import pipeline
from catengine.files.protocols import load_protocol
from catengine.protocol import Protocol
from catengine.table import Table


def calibrate(
    data: pd.DataFrame | Table, *, protocol: Protocol | None = None, dif: Sequence[str] = (), **options: Any
) -> pipeline.Calibration:
    """Run the five steps. Step 5 replays the answers under `protocol`, by default `precision`.

    The options are `items`, `reading`, `model`, `latent`, `split`, `anchors`, `reverse`, `last_code` and `progress`.
    """
    return pipeline.calibrate(data, protocol=protocol or load_protocol(), dif=dif, **options)
