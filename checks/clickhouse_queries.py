"""The tables, rows and queries on which checks/clickhouse.py compares Panewise with ClickHouse."""

import json
from random import Random

START = 1_709_942_400  # 2024-03-09, the day before Chicago's clocks go forward
SPAN = 3 * 86_400

TYPED = """CREATE TABLE t (id UInt32, ts DateTime, m DateTime64(3), z DateTime('America/Chicago'),
    d Date, k LowCardinality(String), s String, u8 UInt8, i32 Int32, u64 UInt64, f32 Float32,
    f Float64, n Nullable(Int32), ns Nullable(String), dec Decimal(12, 2), b Bool)
    ENGINE = MergeTree PARTITION BY toYYYYMM(ts) ORDER BY (ts, id)"""

EVENTS = """CREATE TABLE events (ts DateTime64(3), region LowCardinality(String), service String,
    route String, status UInt16, user_id UInt64, latency Float64, bytes Nullable(Int64))
    ENGINE = MergeTree ORDER BY ts"""


def typed_rows(random: Random, count: int) -> str:
    texts = ["", "a", "Ab c", " pad ", "it's", 'q"/\\', "tab\tline\n", "50%", "12"]
    rows = []
    for number, second in enumerate(sorted(random.sample(range(START, START + SPAN), count))):
        rows.append({
            "id": number, "ts": second, "m": f"{second}.{random.randrange(1000):03}", "z": second,
            "d": f"2024-0{random.randint(1, 9)}-{random.randint(10, 28)}",
            "k": random.choice("abc"), "s": random.choice(texts), "u8": random.randrange(256),
            "i32": random.randint(-1000, 1000), "u64": random.randrange(10**12),
            "f32": random.randint(-64, 64) / 8, "f": round(random.uniform(-50, 500), 3),
            "n": random.choice([None, -3, 0, 7]), "ns": random.choice([None, "", "x", "y"]),
            "dec": f"{random.randint(-99999, 99999) / 100:.2f}", "b": random.random() < 0.5,
        })  # fmt: skip
    return "\n".join(map(json.dumps, rows))


def event_rows(random: Random, count: int) -> str:
    rows = (
        {
            "ts": f"{tick // 1000}.{tick % 1000:03}",
            "region": random.choice(["eu", "us", "ap"]),
            "service": f"svc-{random.randrange(5)}",
            "route": f"/r{int(random.paretovariate(1)) % 30}",
            "status": random.choice([200, 200, 200, 404, 500, 503]),
            "user_id": random.randrange(3000),
            "latency": round(random.lognormvariate(3, 1), 3),
            "bytes": random.choice([None, random.randrange(10**6)]),
        }
        for tick in random.sample(range(START * 1000, (START + SPAN) * 1000), count)
    )
    return "\n".join(map(json.dumps, rows))


def lines(text: str) -> list[str]:
    return [line.strip() for line in text.strip().splitlines()]


# Each line is a select list that is evaluated for every row.
PER_ROW = lines(r"""
    *
    u8 + u8, u8 - u8, u8 * i32, u64 - 1, u64 + i32, f32 + f32, f32 * 2, -u8, -f32, -u64, b + 1
    u8 / 2, i32 / n, 0 / 0, -1 / 0, f / 0, intDiv(i32, 7), intDiv(u64, 7), intDiv(f, 2), intDiv(f32, 2)
    i32 % 3, u64 % 10, u8 % -2, f % 2, u8 % 1000, abs(i32), abs(f), 1 - u64, u64 * u64
    dec * 2, dec * dec, dec + 1, dec / 3, dec * 1.5, dec + dec, -dec, round(dec), round(dec, 1)
    1.0, 1e3, 1e21, 1e20, 1e-7, 0.000001, -1, -(1), 'a''b\\\d', NULL, true, 0x10, inf, nan, 300
    [1, 2], (1, 'a'), [1, u8], (u8, s), [s, 'x'][1], [1, 2][5], length([u8, 1]), has([1, 2], u8)
    u8 IN (1, 2), u8 IN (1), u8 NOT IN (1, 2), n IN (0, 7), n NOT IN (0), u8 NOT IN (1, NULL)
    u8 IN [1, 3], k IN ('a', 'b'), d IN ('2024-01-10'), u8 BETWEEN 1 AND 99, u8 NOT BETWEEN 1 AND 99
    n IS NULL, n IS NOT NULL, NOT u8, u8 AND f AND b, NOT b, b = true, u8 > 1 OR n > 1, b = 1
    f > 1, i32 / n > 1, i32 / n != 1, u64 > i32, dec > 1.5, u8 = '7', u8 < 300, n = NULL, xor(b, u8)
    s LIKE 'a%', s NOT ILIKE 'A%', s LIKE '%\%', s || k || 'x', u8 > 99 ? 1 : 2, s < k
    CASE WHEN u8 > 99 THEN 1 ELSE -1 END, CASE k WHEN 'a' THEN 'x' END, if(n > 1, 1, 2), if(u8, f32, 1)
    multiIf(i32 < 0, i32, i32 < 9, 0.5, NULL), coalesce(n, 0), ifNull(ns, s), nullIf(u8, 3), greatest(u8, n), least(f, 1)
    CAST(u8 AS String), u8::Int64, CAST(u8, 'Int8'), toUInt8(i32), toInt32(f), toFloat32(i32), toUInt64(i32)
    toString(f), toString(dec), toString(m), toString(z), toString(b), toString(d), toString(n), toString(f32)
    toInt32OrNull(s), toInt32OrZero(s), toFloat64OrNull(ns), toDecimal64(f32, 3), toInt64(dec), toTypeName(n)
    round(f), round(f, 1), round(f32, 1), round(i32, -1), floor(i32, -2), ceil(f), floor(f, -1), trunc(f)
    sqrt(f), log2(u8), log10(f), pow(u8, 2), sign(f), isNaN(i32 / n), isFinite(1 / n), isInfinite(1 / n)
    length(s), lower(s), upper(s), position(s, 'b'), positionCaseInsensitive(s, 'A'), empty(s), trim(s)
    substring(s, 2, 2), substring(s, -2), left(s, 2), right(s, 1), concat(s, u8), concat(s, ns), reverse(s)
    startsWith(s, 'a'), endsWith(s, 'c'), match(s, '^\\d+$'), replaceAll(s, 'a', 'bb'), formatReadableSize(u64)
    replaceRegexpAll(s, '(a)', '\\1$'), replaceRegexpOne(s, '[a-z]', '_'), lengthUTF8('é'), length('é')
    ts + 1, ts - 60, ts - z, d + 1, d - toDate(ts), ts + INTERVAL 1 DAY, z + INTERVAL 1 DAY, z - INTERVAL 2 HOUR
    d + INTERVAL 1 HOUR, d + INTERVAL 1 MONTH, m - INTERVAL '5 minute', ts + INTERVAL '2' HOUR AS later, addDays(ts, u8)
    ts > 1710000000, ts > '2024-03-10 12:00:00', z > '2024-03-10 12:00:00', m >= ts, ts > d, d > '2024-05-01'
    toStartOfMinute(m), toStartOfFiveMinutes(ts), toStartOfHour(z), toStartOfHour(ts, 'Asia/Kolkata'), toStartOfSecond(m)
    toStartOfDay(z), toStartOfDay(d), toStartOfWeek(z), toStartOfWeek(d, 1), toMonday(ts), toStartOfMonth(d), toStartOfYear(z), toStartOfQuarter(d)
    toStartOfInterval(m, INTERVAL 7 second), toStartOfInterval(z, INTERVAL 7 minute), toStartOfInterval(ts, INTERVAL 5 hour)
    toStartOfInterval(z, INTERVAL 6 hour), toStartOfInterval(z, INTERVAL 1 day), toStartOfInterval(ts, INTERVAL 3 day), toStartOfInterval(z, INTERVAL 2 day)
    toStartOfInterval(ts, INTERVAL 1 week), toStartOfInterval(m, INTERVAL 1 month), toStartOfInterval(d, INTERVAL 3 month), toStartOfInterval(m, INTERVAL 200 millisecond)
    date_trunc('day', m), date_trunc('month', ts), dateTrunc('hour', z), date_trunc('week', d), date_trunc('month', m)
    toDate(z), toDate(ts, 'Asia/Tokyo'), toDateTime(d), toDateTime(d, 'America/Chicago'), toDateTime(m), toDateTime64(ts, 3), toTimeZone(ts, 'Asia/Tokyo')
    toUnixTimestamp(m), toUInt32(ts), toFloat64(m), toInt64(m), toUInt32(d), toUnixTimestamp64Milli(m), toUnixTimestamp(d)
    toDateTime(id), fromUnixTimestamp(id), fromUnixTimestamp64Milli(u64), toDate(id), toDateTime(toString(ts), 'Asia/Tokyo')
    toDateTime64(1700000000123 / 1000, 3), toDate(1700000000), toDateTime('2024-03-10 02:30:00', 'America/Chicago'), DATE '2024-01-01'
    toYear(d), toMonth(d), toDayOfMonth(z), toDayOfWeek(d), toHour(z), toMinute(ts), toSecond(m), toYYYYMMDD(z), toDayOfYear(d), EXTRACT(YEAR FROM ts)
    dateDiff('hour', d, ts), dateDiff('day', d, z), dateDiff('month', ts, d), dateDiff('week', d, ts), dateDiff('second', ts, m)
    toDate(z) = '2024-03-10', toDate(ts) > toDate('2024-03-09'), toStartOfHour(ts) <= '2024-03-10 07:30:00', toUInt32(m) > 1710000000
    (intDiv(toUInt32(ts), 60) * 60) * 1000, intDiv(toFloat64(m) * 1000, 60000) * 60000, intDiv(toUInt32(ts) * 1000, 1500) * 1500
    formatDateTime(z, '%F %T %z %a %W %b %M %j %h:%i:%s %p %u %w %V %G %y %C %D %R %%'), formatDateTime(d, '%d.%m.%Y', 'Asia/Tokyo')
    toDate(i32), toDate(u64), toDateTime(i32), toDateTime(u64), toDateTime('20240310'), CAST(z AS DateTime)
    toStartOfInterval(z, INTERVAL 2 HOUR), round(1e300, 10), 'a\\b' LIKE 'a\\b', s LIKE '%\\\\', if(n = 0, 0, intDiv(1, n))
    t.u8 + 1, `u8`, "s", (u8 AS q) + 1, q * 2, i32 + 1 AS i32, i32 * 2, (SELECT max(f) FROM t) AS top
    row_number() OVER (ORDER BY id DESC), rank() OVER (ORDER BY k), sum(u8) OVER (PARTITION BY k ORDER BY id ROWS BETWEEN 1 PRECEDING AND CURRENT ROW)
    lagInFrame(u8) OVER (ORDER BY id), lagInFrame(n, 2, 5) OVER (ORDER BY id), count() OVER (PARTITION BY k), avg(f) OVER ()
""")

# Each line is a select list that is evaluated by group, over all rows and over none.
PER_GROUP = lines("""
    COUNT(*), count(n), count(DISTINCT s), countIf(n > 0), countIf(b), count() FILTER (WHERE u8 > 9)
    sum(u8), sum(i32), sum(f32), sum(f), sum(dec), sum(n), sum(b), sum(u8 > 9), sum(DISTINCT u8), sumOrNull(u8)
    avg(u8), avg(f32), avg(dec), avg(n), avgIf(f, u8 > 300), sumIf(u8, n > 0), sumIf(n, u8 > 300)
    min(s), max(ts), min(m), max(z), min(d), max(dec), min(n), max(ns), max(b), minIf(f, u8 > 300)
    argMin(s, ts), argMax(n, ts), argMax(u8, u64), argMinIf(f, u64, b), any(1), anyIf(k, k = 'a')
    uniqExact(s), uniqExact(n), uniqExact(k, n), uniqExactIf(u8, b), uniq(k), uniq(ns)
    quantileExact(0.9)(i32), quantileExact(f), medianExact(n), quantilesExact(0, 0.5, 1)(u8), quantileExactInclusive(0.3)(f)
    varPop(f), varSamp(i32), stddevPop(n), stddevSamp(f), varSampIf(f, id = 1), stddevSampIf(n, id = 1)
    min(n / n), max(i32 / n), min(0 / 0), quantileExactInclusive(0.9)(n / n), groupArray((z, dec))
    countIf(u8 >= 200) / count(), count() - countIf(b), round(100 * sum(u8) / count(), 2), length(groupArray(n))
""")

WHOLE = lines("""
    SELECT 1
    SELECT n FROM t GROUP BY n ORDER BY n DESC
    SELECT DISTINCT i32 / n > 0 AS p, n / n AS r FROM t ORDER BY r DESC NULLS FIRST, p
    SELECT id, n / n AS r FROM t ORDER BY r DESC, id LIMIT 5, 200
    SELECT k, count() AS c FROM t PREWHERE b WHERE u8 GROUP BY 1 HAVING c > 1 ORDER BY sum(f) DESC LIMIT 2 OFFSET 1
    SELECT k, ns, max(id) FROM t GROUP BY ALL ORDER BY 1, 2
    SELECT u8 % 3 AS u8, u8 * 2, sum(i32) AS x, x + 1 FROM t GROUP BY u8 ORDER BY u8
    SELECT k, id FROM t ORDER BY f DESC, id LIMIT 2 BY k LIMIT 5
    WITH 5 AS five, big AS (SELECT * FROM t WHERE u8 > five) SELECT count(), five FROM big
    SELECT * FROM (SELECT id, s FROM t ORDER BY f DESC, id) LIMIT 7
    SELECT * EXCEPT (f, f32) FROM default.t WHERE id IN (SELECT u8 FROM t) AND i32 NOT IN (SELECT n FROM t) ORDER BY id
    SELECT x FROM (SELECT u8 AS x FROM t UNION ALL SELECT n FROM t UNION DISTINCT SELECT -1) ORDER BY x
    SELECT a.id, b.id, b.s, b.ts, b.n FROM t AS a LEFT JOIN t AS b ON a.id = b.u8 AND b.b ORDER BY a.id, b.id
    SELECT a.id, b.id FROM t a FULL JOIN t b ON a.id = b.u8 + 100 ORDER BY 1, 2 SETTINGS join_use_nulls = 1
    SELECT * FROM (SELECT k, count() c FROM t GROUP BY k) x JOIN (SELECT k, min(id) c FROM t GROUP BY k) y USING (k) ORDER BY k
    SELECT id FROM t WHERE NOT (n NOT IN (SELECT u8 FROM t)) OR n IN (SELECT 7) ORDER BY id
    SELECT k, count() FROM t GROUP BY (k, b) ORDER BY k, b
    SELECT number, number * 2 FROM numbers(3, 4)
    SELECT toStartOfDay(z) AS day, toUInt32(day), count() FROM t GROUP BY day ORDER BY day
    SELECT toHour(z) AS hour, uniqExact(k) FROM t GROUP BY hour ORDER BY hour
    SELECT h, groupArray((k, c)) AS groupArr FROM (SELECT intDiv(toUInt32(ts), 86400) * 86400 * 1000 AS h, k, count() c FROM t GROUP BY h, k ORDER BY h, k) GROUP BY h ORDER BY h
    SELECT h, c / ((h - lagInFrame(h, 1, 0) OVER ()) / 1000) AS rate FROM (SELECT (intDiv(toUInt32(ts), 3600) * 3600) * 1000 AS h, count() c FROM t GROUP BY h ORDER BY h)
    SELECT toStartOfDay(ts) AS day, count() FROM t WHERE ts > '2024-03-10 00:00:00' GROUP BY day ORDER BY day SETTINGS session_timezone = 'Asia/Tokyo'
    SELECT count() FROM t WHERE ts < now() - INTERVAL 1 DAY AND toDate(ts) <= today() AND m < now64()
    SELECT name, type FROM system.columns WHERE database = 'default' AND table = 't' ORDER BY position
    DESCRIBE TABLE t
    EXISTS TABLE nothing
    SHOW TABLES
""")

# The first six are the benchmark's panels; `{range}` stands for a time filter.
PANELS = lines("""
    SELECT toStartOfInterval(toDateTime(ts), INTERVAL 300 second) AS time, region, count() FROM events WHERE {range} GROUP BY time, region ORDER BY time, region
    SELECT region, quantile(0.99)(latency) FROM events WHERE {range} GROUP BY region ORDER BY region
    SELECT service, uniq(user_id) FROM events WHERE {range} GROUP BY service ORDER BY service
    SELECT service, countIf(status >= 500) / count() FROM events WHERE {range} GROUP BY service ORDER BY service
    SELECT route, sum(bytes) AS total FROM events WHERE {range} GROUP BY route ORDER BY total DESC, route LIMIT 10
    SELECT service, avg(latency) FROM events WHERE {range} AND region = 'eu' GROUP BY service ORDER BY service
    SELECT (intDiv(toUInt32(ts), 60) * 60) * 1000 AS t, count() FROM events WHERE {range} GROUP BY t ORDER BY t
    SELECT (intDiv(toFloat64(ts) * 1000, (600 * 1000)) * (600 * 1000)) AS t, max(latency) FROM events WHERE {range} GROUP BY t ORDER BY t
    SELECT toStartOfInterval(toDateTime64(ts, 3), INTERVAL 120000 millisecond) AS t, min(bytes) FROM events WHERE {range} GROUP BY t ORDER BY t
    SELECT toUInt32(toStartOfFiveMinute(ts)) * 1000 AS t, sumIf(bytes, status = 200) FROM events WHERE {range} GROUP BY t ORDER BY t
    SELECT toDate(ts, 'America/Chicago') AS day, count(), stddevSamp(latency) FROM events WHERE {range} GROUP BY day ORDER BY day
    SELECT upper(region) AS r, argMax(status, ts), argMin(bytes, ts) FROM events WHERE {range} AND latency > 20 GROUP BY r ORDER BY r
    SELECT count(), sum(status), min(ts), avg(latency) FROM events WHERE {range} AND service IN ('svc-1', 'none')
""")


def time_filter(random: Random) -> str:
    """A ragged range of at least a day, as one of the plugins' macros or a person writes it."""
    first = (START + random.randrange(86_400)) * 1000 + random.randrange(1000)
    last = first + 86_400_000 + random.randrange(86_400_000)
    return random.choice([
        f"ts >= toDateTime({first // 1000}) AND ts <= toDateTime({last // 1000})",
        f"ts >= fromUnixTimestamp64Milli({first}) AND ts <= fromUnixTimestamp64Milli({last})",
        f"ts >= toDateTime64({first // 1000}, 3) AND ts <= toDateTime64({last // 1000}, 3)",
        f"toUInt32(ts) BETWEEN {first // 1000} AND {last // 1000}",
        f"ts > '2024-03-09 0{random.randrange(10)}:17:03.5'",
        "toDate(ts) >= toDate('2024-03-10') AND toDate(ts) <= toDate('2024-03-11')",
    ])  # fmt: skip


def number(random: Random, depth: int) -> str:
    if depth == 0:
        return random.choice(["u8", "i32", "f", "f32", "n", "id", "3", "-2", "0.5", "length(s)"])
    a, b = number(random, depth - 1), number(random, random.randrange(depth))
    return random.choice([
        f"({a} + {b})", f"({a} - {b})", f"({a} * {b})", f"({a} / 4)", f"abs({a})", f"-({a})",
        f"intDiv(toInt32({a}), 7)", f"(toInt32({a}) % 5)", f"coalesce(toFloat64({a}), 1)",
        f"if({predicate(random, depth - 1)}, toInt64({a}), toInt32({b}))",
    ])  # fmt: skip


def predicate(random: Random, depth: int) -> str:
    if depth > 0 and random.random() < 0.4:
        a, b = predicate(random, depth - 1), predicate(random, depth - 1)
        return random.choice([f"({a} AND {b})", f"({a} OR {b})", f"(NOT {a})"])
    operator = random.choice(["=", "!=", "<", "<=", ">", ">="])
    return random.choice([
        f"{number(random, depth)} {operator} {number(random, 0)}", f"ns {operator} 'x'",
        f"ts {operator} toDateTime({START + random.randrange(SPAN)})", "n IN (0, 7)", "isNull(ns)",
    ])  # fmt: skip


def generated(random: Random) -> str:
    if random.random() < 0.3:
        return f"SELECT {number(random, 2)} AS a, {predicate(random, 2)} AS p FROM t ORDER BY id"
    choices = ["k", "ns", "n", "b", "u8 % 4", "toStartOfHour(ts)", "toDate(z)", "i32 > 0"]
    keys = random.sample(choices, random.randrange(3))
    measures = []
    for _ in range(random.randint(1, 3)):
        name, value = random.choice(["sum", "avg", "min", "max", "count"]), number(random, 1)
        conditional = random.random() < 0.4
        measures.append(f"{name}If({value}, {predicate(random, 1)})" if conditional else f"{name}({value})")
    grouping = f" GROUP BY {', '.join(keys)} ORDER BY {', '.join(keys)}" if keys else ""
    return f"SELECT {', '.join(keys + measures)} FROM t WHERE {predicate(random, 1)}{grouping}"
