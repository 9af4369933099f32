// Drives @clickhouse/client. Arguments: host, port, database. What it prints is checked by the Go test.
const { createClient, ClickHouseLogLevel } = require('@clickhouse/client')

async function main(host, port, database) {
  const client = createClient({ url: `http://${host}:${port}`, database, compression: { request: true, response: true }, log: { level: ClickHouseLogLevel.OFF } })
  await client.command({
    query: `CREATE TABLE t (id UInt64, at DateTime('UTC'), kind LowCardinality(String), tags Array(String), price Nullable(Decimal(9, 2)))
      ENGINE = ReplacingMergeTree ORDER BY id SETTINGS buckets = 3`,
  })
  const start = Date.UTC(2024, 1, 29) / 1000
  const values = Array.from({ length: 1000 }, (_, i) => ({ id: i, at: start + i, kind: `it's ${i % 4}`, tags: ['a', `${i}`], price: i % 2 ? i / 4 : null }))
  await client.insert({ table: 't', values, format: 'JSONEachRow' })

  const result = await client.query({
    query: 'SELECT at, tags, price FROM t WHERE id > {id:UInt64} AND kind = {kind:String}',
    query_params: { id: 995, kind: "it's 3" },
    format: 'JSONEachRow',
  })
  for (const { at, tags, price } of await result.json()) {
    console.log(at, tags.join(','), `${price}`)
  }
  await client.query({ query: 'SELECT * FROM missing' }).catch((e) => console.log('code', e.code))
  await client.close()
}

main(...process.argv.slice(2))
