"""Writes the table ns.wide to the REST catalog at argv[1], with the token argv[2].

For each snapshot it prints the id, and the count and checksum of the rows that pyiceberg reads back.
"""
import datetime
import decimal
import random
import sys
import zlib

import pyarrow as pa
from pyiceberg.catalog import load_catalog
from pyiceberg.types import LongType, StringType

EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.timezone.utc)
draw = random.Random(int(sys.argv[3]))
catalog = load_catalog("test", type="rest", uri=sys.argv[1].removesuffix("/v1"), token=sys.argv[2])
table = catalog.create_table("ns.wide", pa.schema([
    pa.field("id", pa.int32(), nullable=False), ("region", pa.string()), ("day", pa.date32()), ("at", pa.timestamp("us", "UTC")),
    ("price", pa.decimal128(12, 2)), ("ratio", pa.float64()), ("ok", pa.bool_()), ("tags", pa.list_(pa.string())),
    ("place", pa.struct([("x", pa.int32()), ("y", pa.int32())])),
]), properties={"commit.manifest-merge.enabled": "true", "commit.manifest.min-count-to-merge": "2"})


def append(first, **more):
    rows = [dict(
        id=i, region=draw.choice(["north", "it's south", "é/=%", None]), day=datetime.date(draw.choice([1960, 2024]), 2, 29),
        at=EPOCH + datetime.timedelta(microseconds=draw.randrange(-10**15, 10**15)), price=decimal.Decimal(draw.randrange(-10**9, 10**9)) / 100,
        ratio=draw.choice([draw.randrange(1000) / 8, None]), ok=draw.random() < 0.5, tags=[str(n) for n in range(draw.randrange(3))],
        place=dict(x=i, y=draw.choice([-i, None])), **more,
    ) for i in range(first, first + 2000)]
    table.append(pa.Table.from_pylist(rows, schema=table.schema().as_arrow()))
    report()


def text(row):
    values = [
        row["id"], row["region"], row["day"], (row["at"] - EPOCH) // datetime.timedelta(microseconds=1), int(row["price"] * 100),
        None if row["ratio"] is None else int(row["ratio"] * 8), int(row["ok"]), ",".join(row["tags"]), row["place"]["x"], row["place"]["y"],
    ] + ([row["note"]] if "note" in row else [])
    return "|".join("null" if value is None else str(value) for value in values)


def report():
    rows = table.scan().to_arrow().to_pylist()
    print(table.current_snapshot().snapshot_id, len(rows), sum(zlib.crc32(text(row).encode()) for row in rows))


with table.update_spec() as spec:
    spec.add_identity("region")
append(-2000)
append(0)
with table.update_schema() as schema:
    schema.add_column("note", StringType())
    schema.update_column("id", LongType())
with table.update_spec() as spec:
    spec.add_identity("day")
append(4000, note="new")
append(6000, note="newer")
table.delete("region = 'north'")
report()
