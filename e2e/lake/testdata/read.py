"""Prints the count and checksum of a table's rows, for each snapshot and each condition."""
import datetime
import decimal
import sys
import zlib

from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.table import StaticTable

endpoint, key, secret, catalog, token, name, snapshots, conditions = sys.argv[1:]
s3 = {"s3.endpoint": endpoint, "s3.access-key-id": key, "s3.secret-access-key": secret, "s3.region": "us-east-1"}
if name.startswith("s3://"):
    table = StaticTable.from_metadata(name, s3)
else:
    table = RestCatalog("test", uri=catalog.removesuffix("/v1"), token=token, **s3).load_table(name)

EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)


def leaves(value):
    match value:
        case dict():
            return leaves(list(value.values()))
        case list() | tuple():
            return [leaf for element in value for leaf in leaves(element)]
        case None:
            return ["null"]
        case bool():
            return [str(int(value))]
        case float():
            return [str(int(value * 8))]
        case bytes():
            return [value.hex().upper()]
        case decimal.Decimal():
            return [format(value, "f")]
        case datetime.datetime():
            return [str((value - EPOCH) // datetime.timedelta(microseconds=1))]
    return [str(value)]


for snapshot in snapshots.split(","):
    for condition in conditions.split(";"):
        rows = table.scan(row_filter=condition, snapshot_id=int(snapshot)).to_arrow().to_pylist()
        print(len(rows), sum(zlib.crc32("|".join(leaves(row)).encode()) for row in rows), sep="\t")
