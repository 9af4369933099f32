"""Drives clickhouse-driver. Arguments: host, port, database. What it prints is checked by the Go test."""
import datetime
import decimal
import sys

from clickhouse_driver import Client
from clickhouse_driver.errors import ServerException

host, port, database = sys.argv[1:]
client = Client(host, int(port), database=database)
client.execute("""CREATE TABLE t (id UInt64, at DateTime('UTC'), kind LowCardinality(String), tags Array(String), price Nullable(Decimal(9, 2)))
    ENGINE = ReplacingMergeTree ORDER BY id SETTINGS buckets = 3""")
start = datetime.datetime(2024, 2, 29, tzinfo=datetime.timezone.utc)
rows = ((i, start + datetime.timedelta(seconds=i), "it's %d" % (i % 4), ["a", str(i)], decimal.Decimal(i) / 4 if i % 2 else None) for i in range(1000))
client.execute("INSERT INTO t VALUES", rows, settings={"insert_block_size": 300})

for at, tags, price in client.execute("SELECT at, tags, price FROM t WHERE id > %(id)s AND kind = %(kind)s", {"id": 995, "kind": "it's 3"}):
    print(at.strftime("%F %T"), ",".join(tags), price)
try:
    client.execute("SELECT * FROM missing")
except ServerException as e:
    print("code", e.code)

wanted = {"name": "wanted", "structure": [("id", "UInt64")], "data": [{"id": 1}, {"id": 2}, {"id": 5}]}
print("totals and extremes", client.execute(
    "SELECT id % 2 AS odd, count() FROM t WHERE id IN wanted GROUP BY odd WITH TOTALS ORDER BY odd", external_tables=[wanted], settings={"extremes": 1}))
result = client.execute_with_progress("SELECT sum(id) FROM t")
print("progress", result.get_result(), result.progress_totals.rows)
