"""Writes data/tasks-*.parquet with pyarrow, as the hub's data sets are written."""

from pathlib import Path

import pyarrow
import pyarrow.parquet

rows = [
    dict(id=1, prompt=[dict(role="user", content="é?")], answer=0.5, large=2**53 + 1),
    dict(id=2, prompt=[], answer=None, large=7),
]
for codec in ("snappy", "zstd"):
    pyarrow.parquet.write_table(
        pyarrow.Table.from_pylist(rows), Path(__file__).parent / f"data/tasks-{codec}.parquet", compression=codec
    )
