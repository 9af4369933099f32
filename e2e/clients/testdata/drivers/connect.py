"""Drives clickhouse-connect. Arguments: host, port, database. What it prints is checked by the Go test."""
import datetime
import decimal
import re
import sys

import clickhouse_connect
from clickhouse_connect.driver.exceptions import DatabaseError

host, port, database = sys.argv[1:]
client = clickhouse_connect.get_client(host=host, port=int(port), database=database)
client.command("""CREATE TABLE t (id UInt64, at DateTime('UTC'), kind LowCardinality(String), tags Array(String), price Nullable(Decimal(9, 2)))
    ENGINE = ReplacingMergeTree ORDER BY id SETTINGS buckets = 3""")
start = datetime.datetime(2024, 2, 29, tzinfo=datetime.timezone.utc)
client.insert("t", [(i, start + datetime.timedelta(seconds=i), "it's %d" % (i % 4), ["a", str(i)], decimal.Decimal(i) / 4 if i % 2 else None) for i in range(1000)])

sql = "SELECT at, tags, price FROM t WHERE id > {id:UInt64} AND kind = {kind:String}"
for at, tags, price in client.query(sql, parameters={"id": 995, "kind": "it's 3"}).result_rows:
    print(at.strftime("%F %T"), ",".join(tags), price)
try:
    client.query("SELECT * FROM missing")
except DatabaseError as e:
    print("code", re.search(r"code:? (\d+)", str(e)).group(1))
